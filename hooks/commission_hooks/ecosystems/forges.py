"""The recipe for `submit` that suits a remote."""

import re

# The programs that those recipes need.
PROGRAMS = {"github-pr": "gh", "gitlab-mr": "glab"}


def recipe_for(url: str) -> str:
    """Choose by the host's name alone. It may be a company's own server, or an ssh alias such as `github.com-work`."""
    address = re.match(r"(?:[\w+]+://)?(?:[^/]*@)?([\w.-]+)(?::|(?<=[^.])/)", url)
    is_path = "://" not in url and ":" not in url.partition("/")[0]
    host = address[1].lower() if address and not is_path else ""
    if re.match(r"((ssh|www)\.)?github([.-]|$)|.*\.ghe\.com$", host):
        return "github-pr"
    if re.match(r"((altssh|www)\.)?gitlab([.-]|$)", host):
        return "gitlab-mr"
    return "push"
