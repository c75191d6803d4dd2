"""Which values are secret. Masking, the gate and the store all go by this one rule."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

_STRONG_WORDS = r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|API_?KEY|TOKEN(?![A-Z])|MNEMONIC|SEED_PHRASE"
_WEAK_WORDS = r"_PWD|(?<![A-Z])(KEYS?|PASS|PW|PAT|PIN|AUTH|AUTHORIZATION|SALT|COOKIE|DSN|PRIVATE)(?![A-Z])"
_HAS_SECRET_WORD = re.compile(f"{_STRONG_WORDS}|{_WEAK_WORDS}")
# A weak word counts only at the end of a name: `AUTH_GUARD` is no secret.
_NAMES_A_SECRET = re.compile(
    rf"{_STRONG_WORDS}|({_WEAK_WORDS})(_?[0-9]+|_(BASE|VALUE|PROD|DEV|TEST|LIVE|OLD|NEW))*$"
)
# A name that ends like this holds a fact about a secret.
_ABOUT_A_SECRET = re.compile(
    r"_(SOCK|FILE|PATH|DIR|UR[LI]|ROUTE|ENDPOINT|HOST|PORT|NAME|HEADER|PREFIX|TYPE|MODE|METHOD|ALGORITHM|DRIVER|PROVIDER"
    r"|BACKEND|TABLE|ISSUER|AUDIENCE|ENABLED|DISABLED|REQUIRED|LENGTH|LIMIT|ROUNDS|TTL|TIMEOUT|LIFETIME|EXPIR\w*"
    r"|SECONDS|MINUTES|HOURS|DAYS)$"
)
# Under such a name a value is ordinary in whatever way its words are joined, as in `MODEL=text-embedding-3-small`.
_NAMES_A_SETTING = re.compile(
    r"(^|_)(MODEL|FORMAT|PATTERN|COLLATION|CHARSET|NAME|TITLE|BUCKET|REGION|ZONE|CLASS|DRIVER|QUEUE|TOPIC|INDEX|TABLE"
    r"|PREFIX|IMAGE|VERSION|DATABASE|DB|PROJECT|HOST|LOCALE|THEME)$"
)
_KEY_OF_DATA = re.compile(r"(SORT|PRIMARY|FOREIGN|PARTITION|CACHE|ROUTING|PUBLIC)_KEYS?$|(USE|REQUIRE)_\w+$")
# Among inherited variables, these hold the place of a secret.
_PLACE_OF_A_SECRET = re.compile(r"_(SOCK|FILE|PATH|DIR)$|^GIT_CONFIG_KEY_")

_STOCK = re.compile(
    r"null|nil|none|undefined|true|false|yes|no|on|off|enabled|disabled|required|optional|empty|unset|todo"
    r"|secret|password|passwd|pass|pwd|token|key|change[-_ ]?(me|this|it)|example|sample|default|placeholder"
    r"|dummy|fake|redacted|test|testing|dev|development|local|localhost|staging|production|root|admin|user|guest"
    r"|postgres|postgresql|mysql|redis|minio|minioadmin|x+|\*+|\.+|<[^<>]*>|your[-_ ][a-z_ -]*",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$\{\w+(?::?-([^{}]*))?\}|\$[A-Z_]{3,}[A-Z0-9_]*\b")
_AFTER_USER = re.compile(r"://[^/:@]*:(.+)")
_IN_QUERY = re.compile(r"[?&;](?:password|pwd|token|key|secret)=([^&;\s]+)", re.IGNORECASE)

_RUN = re.compile(r"[A-Za-z0-9]+")
_WORDS_AND_NUMBER = re.compile(r"[A-Z]{0,5}(?:[A-Z]?[a-z]{2,}+){1,6}[A-Z]{0,5}[0-9]{0,4}|[A-Z]+[0-9]{0,4}")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{7}", re.IGNORECASE)
# What stands between the words of a sentence, a path, an address or a list.
_ORDINARY_CHARACTERS = re.compile(r"""[\w\s./:@,;~*'"()<>\[\]{}\\\x80-\U0010ffff-]*""")
_URL = re.compile(r"[\w+]*://\S*|\w+:\S*=\S*")
_PLACE_OR_PROSE = re.compile(r"[/\\.@:, ]")
# A word, a number, an identifier, or a short name with dashes. Anything longer may be a passphrase.
_PLAIN_NAME = re.compile(r"[^\W\d_]{1,20}|\d+|[A-Za-z]+(_[A-Za-z]+){1,2}|(?=.*[_-])[\w-]{1,15}")
_CALLS_ITSELF_SECRET = re.compile(r"secret|passw", re.IGNORECASE)

# Shorter values would match ordinary output all the time.
_SHORTEST_NAMED, _SHORTEST_UNNAMED = 4, 8
_LONGEST_NUMBER = 15


@dataclass(frozen=True)
class Secret:
    name: str
    value: str
    # Whether the value gives nothing away by itself, as a placeholder does. It is masked only beside its name.
    is_common: bool = False
    # Whether the value is the password in the variable's URL.
    is_in_url: bool = False


def among(
    from_files: Iterable[tuple[str, str]],
    inherited: Mapping[str, str],
    public: Collection[str],
    harmless: Collection[str],
) -> list[Secret]:
    """Return the secrets among the variables of env files and of the environment.

    `public` names variables, and `harmless` lists values, that are no secret. The caller has still to ask
    whether a tracked file holds a value, which makes it common.
    """
    pairs = [(name, value, True) for name, value in from_files]
    pairs += [(name, value, is_credential(name)) for name, value in inherited.items()]
    readable = {"", *harmless, *(value for name, value, _ in pairs if name in public)}
    found: list[Secret] = []
    for name, value, counts_whole in pairs:
        if value.strip() in readable or value in readable:
            continue
        if counts_whole:
            # A task's slug looks random, and would make a secret of any name that has it.
            parts = (part for part in _literal_parts(value) if _judge(name, _with_word_for(harmless, part)))
            found += filter(None, (_judge(name, part) for part in parts))
        found += (
            Secret(name, part, _is_placeholder(part), is_in_url=True)
            for password in _passwords(value)
            for part in _literal_parts(password)
        )
    return list(dict.fromkeys(found))


def is_credential(name: str) -> bool:
    """Whether a variable's name says that it has to do with a secret."""
    return bool(_HAS_SECRET_WORD.search(name.upper())) and not _PLACE_OF_A_SECRET.search(name.upper())


def _with_word_for(harmless: Collection[str], value: str) -> str:
    for each in harmless:
        if len(each) >= _SHORTEST_UNNAMED:
            value = value.replace(each, "word")
    return value


@lru_cache(maxsize=1024)
def _judge(name: str, value: str) -> Secret | None:
    upper = name.upper()
    if _NAMES_A_SECRET.search(upper) and not (_ABOUT_A_SECRET.search(upper) or _KEY_OF_DATA.search(upper)):
        return Secret(name, value, _is_placeholder(value))
    if len(value) >= _SHORTEST_UNNAMED and not _is_ordinary(upper, value) and not _STOCK.fullmatch(value):
        return Secret(name, value)
    return None


def _is_placeholder(value: str) -> bool:
    return len(value.strip()) < _SHORTEST_NAMED or bool(_STOCK.fullmatch(value))


def _is_ordinary(name: str, value: str) -> bool:
    """Whether a value is made of words and numbers, as a name, a sentence, a path or an address is."""
    runs = _RUN.findall(value)
    mixed = [run for run in runs if len(run) > 2 and not run.isdecimal() and not _is_words(run)]
    if len(mixed) > 2 or any(len(run) >= _SHORTEST_UNNAMED for run in mixed):
        return False
    if any(len(run) > _LONGEST_NUMBER for run in runs if run.isdecimal()):
        return False
    if "\n" in value.strip():
        return False
    if _NAMES_A_SETTING.search(name):
        return True
    if not _PLACE_OR_PROSE.search(value):
        return bool(_PLAIN_NAME.fullmatch(value)) and not _CALLS_ITSELF_SECRET.search(value)
    return bool(_ORDINARY_CHARACTERS.fullmatch(value) or _URL.fullmatch(value))


def _is_words(run: str) -> bool:
    return len(run) <= 32 and bool(_WORDS_AND_NUMBER.fullmatch(run)) and not _UNPRONOUNCEABLE.search(run)


def _literal_parts(value: str) -> list[str]:
    """The value, or if it refers to other variables, the text around those references and their defaults."""
    parts = _REFERENCE.split(value)
    if len(parts) == 1:
        return [value]
    around, defaults = parts[::2], parts[1::2]
    # A `$` in a password is no reference to a program that expands nothing.
    whole = [value] if "${" not in value and any(around) else []
    return [*whole, *filter(None, defaults), *(part for part in around if len(part) >= _SHORTEST_UNNAMED)]


def _passwords(value: str) -> Iterator[str]:
    # Cut at the last @ first: a pattern that looked for it would take quadratic time.
    logins = (each for word in value.split() for each in _AFTER_USER.findall(word.rpartition("@")[0]))
    for password in (*logins, *_IN_QUERY.findall(value)):
        yield from (password, unquote(password))
