"""Finding known secrets in a range of commits."""

from dataclasses import dataclass

from commission.refusal import Code, Refusal
from commission.text.wording import listed
from commission.workspace.config.known_secrets import KnownSecrets
from commission.workspace.git import search
from commission.workspace.git.command import Git
from commission.workspace.output.masking import Masker

_MOST_NAMED = 10


@dataclass(frozen=True)
class Leak:
    # The names of the variables, and the files or messages that hold their values.
    variables: list[str]
    places: list[str]

    def refusal(self, hint: str) -> Refusal:
        return Refusal(
            Code.SECRET,
            f"{listed(self.places, _MOST_NAMED)}: a value from an env file, or another secret, is there or was there"
            f" in a commit of this branch: that of {listed(self.variables, _MOST_NAMED)}. Take it out, also from"
            " those commits, and read it from the environment",
            missing=self.variables,
            hint=hint,
        )


def find(git: Git, known: KnownSecrets, fork: str, tip: str) -> Leak | None:
    """The secrets in the commits after `fork`: in any version of any file, in a file's name, or in a message.

    A value that a file of `fork` holds is no secret. It may be the application's name, say.
    """
    found = search.in_new_objects(git, fork, tip, known.found_in, 2 * known.longest) if known.names else {}
    leaked = {value: places for value, places in found.items() if not search.is_in_tree(git, fork, value)}
    if not leaked:
        return None
    mask = Masker.of(leaked).mask_text
    return Leak(
        sorted({known.names[value] for value in leaked}),
        sorted({mask(place) for places in leaked.values() for place in places}),
    )
