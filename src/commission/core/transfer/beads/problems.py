"""What an import reports: problems, which make it fail, and notes on data that has no equivalent here."""

from collections import defaultdict
from dataclasses import dataclass

from commission.refusal import Code, Refusal, command
from commission.text.wording import counted, listed

# For each kind of note: its message, and whether it is out of scope, in which case `--strict` refuses it.
_KINDS = {
    "field": ("the unknown field {} is kept in metadata", True),
    "status": ("the unknown status {} is kept in metadata, and the task is on hold", True),
    "type": ("the type {} is kept in metadata", True),
    "link_type": ("a link of the type {} is kept in metadata", True),
    "missing_target": ("a link to {}, which is not there, is kept in metadata", True),
    "second_parent": ("the second parent {} is kept in metadata", True),
    "second_link": ("a second link to {} is kept in metadata", True),
    "loop": ("the link to {} would close a loop, and is kept in metadata", True),
    "memory": ("the memory {} is kept in the log", True),
    "repeat": (
        "its id stands again on line {}; the version that was updated first is kept in metadata",
        True,
    ),
    "text": ("{} has characters that cannot be stored; the original is kept in metadata", True),
    "kept": ("{} has no field here, and is kept in metadata", False),
    "pinned_target": ("the link to {}, which is pinned and so does not block, is kept in metadata", False),
    "hold": ("on hold: {}", False),
    "assumed": ("{}", False),
    "changed_here": ("it has changed both here and in the file, so its {} stay as they are here", False),
}
_MOST_NAMED = 5


@dataclass(frozen=True)
class Note:
    kind: str
    message: str
    tasks: list[str]
    lines: list[int]


class Findings:
    def __init__(self) -> None:
        self._problems: list[tuple[int, str, str]] = []
        self._notes: defaultdict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)

    def problem(self, line: int, task: str, message: str) -> None:
        self._problems.append((line, task, message))

    def note(self, kind: str, subject: str, line: int, task: str) -> None:
        self._notes[kind, subject].append((line, task))

    def notes(self) -> list[Note]:
        """The notes, one for each distinct message, each listing all the tasks that it applies to."""
        notes = []
        for (kind, subject), places in self._notes.items():
            message = f"{listed([_place(*each) for each in places], _MOST_NAMED)}: {_KINDS[kind][0].format(subject)}"
            notes.append(
                Note(kind, message, [task for _, task in places if task], [line for line, _ in places])
            )
        return notes

    def require_none(self, *, strict: bool) -> None:
        """Refuse the import if there are problems. With `strict`, out-of-scope notes count as problems."""
        problems = list(self._problems)
        for (kind, subject), places in self._notes.items() if strict else ():
            text, out_of_scope = _KINDS[kind]
            said = text.format(subject).partition(" is kept")[0].removesuffix(", and")
            problems += [(line, task, f"out of scope: {said}") for line, task in places if out_of_scope]
        if problems:
            raise Refusal(
                Code.INVALID,
                f"nothing was imported: the file has {counted(len(problems), 'problem')}",
                missing=[f"{_place(line, task)}: {message}" for line, task, message in sorted(problems)],
                hint=command("import beads", "--help"),
            )


def _place(line: int, task: str) -> str:
    return f"line {line} ({task})" if task else f"line {line}"
