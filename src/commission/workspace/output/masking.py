"""Replacing secrets in a stream of bytes. Keepers load this, so it stays light."""

from _collections_abc import Callable, Iterable
from bisect import bisect_left

from ahocorasick_rs import BytesAhoCorasick, Implementation

from commission.workspace.output import escape_codes
from commission.workspace.output.secret_watch import Masks, SecretWatch

MASK = b"***"

Sink = Callable[[bytes], object]
# A start, an end, and what is shown in place of the bytes between them.
Span = tuple[int, int, bytes]

# A long secret is matched in pieces of this size, which bounds what a stream holds back.
_PIECE = 64
# A value beside its name cannot be matched in pieces. Only this much of it is masked.
_LONGEST_PATTERN = 512
# How far back from the end of a read a secret may start, if escape codes stand inside it.
_LONGEST_WITH_CODES = 4096
# The sieve is a fast first pass that looks at every n-th byte only. It needs to see this many bytes of a
# secret to keep false hits rare.
_SIEVE_BYTES = 4
_WIDEST_STRIDE = 8
_WORTH_SIEVING = 16 * 1024


class Masker:
    def __init__(self, masks: Masks, watch: SecretWatch | None = None) -> None:
        """`masks` maps each secret to what is shown in its place. Those that `watch` finds later are added."""
        self._watch = watch
        self._masks: dict[bytes, bytes] = {}
        self._learn(masks)

    @staticmethod
    def of(secrets: Iterable[bytes]) -> "Masker":
        return Masker(dict.fromkeys(secrets, MASK))

    def catch_up(self) -> None:
        """Learn the secrets that env files have gained."""
        if self._watch and (news := self._watch.news()):
            self._learn(news)

    def mask(self, data: bytes) -> bytes:
        parts: list[bytes] = []
        stream = MaskedStream(self, parts.append)
        stream.write(data)
        stream.close()
        return b"".join(parts)

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="surrogateescape")).decode(errors="replace")

    def spans(self, data: bytes) -> list[Span]:
        """Return where each secret is in `data`, sorted by start. The spans may overlap."""
        if not self._patterns:
            return []
        found = self._find(data)
        if _hides_bytes(data) and (visible := self._find(escape_codes.shown(data))):
            offsets = escape_codes.Offsets(data)
            for start, end, mask in visible:
                start, end = offsets.start(start), offsets.end(end)
                found.append((start, end, mask + escape_codes.colours(data[start:end])))
        return sorted(found)

    def undecided(self, data: bytes) -> int:
        """Return the offset at which a secret may start and run past the end of `data`, else `len(data)`."""
        plain = self._undecided(data)
        skipped = max(0, len(data) - _LONGEST_WITH_CODES)
        if not self._patterns or not _hides_bytes(tail := data[skipped:]):
            return plain
        tail = tail[: escape_codes.unfinished(tail)]
        visible = escape_codes.shown(tail)
        start = self._undecided(visible)
        return min(
            plain, skipped + (escape_codes.Offsets(tail).start(start) if visible[start:] else len(tail))
        )

    def _learn(self, masks: Masks) -> None:
        for secret, mask in masks.items():
            self._masks |= dict.fromkeys(
                _pieces(secret) if mask == MASK else [secret[:_LONGEST_PATTERN]], mask
            )
        self._patterns = sorted(self._masks)
        self._longest = max(map(len, self._patterns), default=0)
        self._exact = BytesAhoCorasick(self._patterns)
        self._sieve: tuple[int, BytesAhoCorasick] | None = None

    def _find(self, data: bytes) -> list[Span]:
        return [
            (low + start, low + end, self._masks[self._patterns[index]])
            for low, high in self._candidate_ranges(data)
            for index, start, end in self._exact.find_matches_as_indexes(data[low:high], overlapping=True)
        ]

    def _undecided(self, data: bytes) -> int:
        for start in range(max(0, len(data) - self._longest + 1), len(data)):
            tail = data[start:]
            # If any pattern continues the tail, the first one that sorts after the tail does.
            place = bisect_left(self._patterns, tail + b"\0")
            if place < len(self._patterns) and self._patterns[place].startswith(tail):
                return start
        return len(data)

    def _candidate_ranges(self, data: bytes) -> list[tuple[int, int]]:
        """Return ranges of `data` that together contain every secret in it. Only these need an exact search."""
        if len(data) < _WORTH_SIEVING:
            return [(0, len(data))]
        stride, sieve = self._sieve = self._sieve or _build_sieve(self._patterns)
        margin = max(_PIECE, self._longest)
        stretches: list[tuple[int, int]] = []
        for _, start, _ in sieve.find_matches_as_indexes(data[::stride]):
            # The sieve does not report hits that overlap this one, so extend the range to cover them too.
            low, high = max(0, start * stride - 2 * margin), start * stride + 3 * margin
            if stretches and low <= stretches[-1][1]:
                low = stretches.pop()[0]
            stretches.append((low, high))
        return stretches


class MaskedStream:
    """Passes bytes on with each run of secrets replaced, however the reads happen to split them."""

    def __init__(self, masker: Masker, *sinks: Sink) -> None:
        self._masker = masker
        self._sinks = sinks
        self._held = b""
        # How far into the held bytes the last mask reaches; -1 if the last thing sent was not a mask.
        self._covered = -1

    def write(self, data: bytes) -> None:
        self._masker.catch_up()
        data = self._held + data
        # Hold back a possible start of a secret: the rest may come in the next read.
        self._send(data, self._masker.undecided(data))

    def close(self) -> None:
        self._send(self._held, len(self._held))

    def _send(self, data: bytes, cut: int) -> None:
        parts = []
        covered = self._covered
        for start, end, mask in self._masker.spans(data):
            if start >= cut:
                break
            if start > covered:
                parts += [data[max(covered, 0) : start], mask]
            covered = max(covered, end)
        parts.append(data[max(covered, 0) : cut])
        self._held, self._covered = data[cut:], max(covered - cut, -1)
        if output := b"".join(parts):
            for sink in self._sinks:
                sink(output)


def _hides_bytes(data: bytes) -> bool:
    return b"\x1b" in data or b"\0" in data


def _pieces(secret: bytes) -> list[bytes]:
    whole = [secret[start : start + _PIECE] for start in range(0, len(secret) - _PIECE, _PIECE)]
    return [*whole, secret[-_PIECE:]] if secret else []


def _build_sieve(patterns: list[bytes]) -> tuple[int, BytesAhoCorasick]:
    stride = max(1, min(_WIDEST_STRIDE, min(map(len, patterns)) // _SIEVE_BYTES))
    samples = {
        pattern[offset::stride][: 2 * _SIEVE_BYTES] for pattern in patterns for offset in range(stride)
    }
    return stride, BytesAhoCorasick(samples, implementation=Implementation.DFA)
