"""Replacing secrets in a stream of bytes. Keepers load this, so it stays light."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from ahocorasick_rs import BytesAhoCorasick, Implementation

MASK = b"***"

Sink = Callable[[bytes], object]

# A long secret is matched in pieces of this size, which bounds what a stream holds back.
_PIECE = 64
# The sieve is a fast first pass that looks at every n-th byte only. It needs to see this many bytes of a
# secret to keep false hits rare.
_SIEVE_BYTES = 4
_WIDEST_STRIDE = 8
_WORTH_SIEVING = 16 * 1024


class Masker:
    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._patterns = sorted({piece for secret in secrets for piece in _pieces(secret)})
        self._exact = BytesAhoCorasick(self._patterns) if self._patterns else None
        self._sieve: tuple[int, BytesAhoCorasick] | None = None

    def mask(self, data: bytes) -> bytes:
        parts: list[bytes] = []
        stream = MaskedStream(self, parts.append)
        stream.write(data)
        stream.close()
        return b"".join(parts)

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="surrogateescape")).decode(errors="replace")

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """Return the start and end of each secret in `data`, sorted by start. The spans may overlap."""
        if self._exact is None:
            return []
        return sorted(
            (low + start, low + end)
            for low, high in self._candidate_ranges(data)
            for _, start, end in self._exact.find_matches_as_indexes(data[low:high], overlapping=True)
        )

    def undecided(self, data: bytes) -> int:
        """Return the offset at which a secret may start and run past the end of `data`, else `len(data)`."""
        for start in range(max(0, len(data) - _PIECE + 1), len(data)):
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
        stretches: list[tuple[int, int]] = []
        for _, start, _ in sieve.find_matches_as_indexes(data[::stride]):
            # The sieve does not report hits that overlap this one, so extend the range to cover them too.
            low, high = max(0, start * stride - 2 * _PIECE), start * stride + 3 * _PIECE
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
        data = self._held + data
        # Hold back a possible start of a secret: the rest may come in the next read.
        self._send(data, self._masker.undecided(data))

    def close(self) -> None:
        self._send(self._held, len(self._held))

    def _send(self, data: bytes, cut: int) -> None:
        parts = []
        covered = self._covered
        for start, end in self._masker.spans(data):
            if start >= cut:
                break
            if start > covered:
                parts += [data[max(covered, 0) : start], MASK]
            covered = max(covered, end)
        parts.append(data[max(covered, 0) : cut])
        self._held, self._covered = data[cut:], max(covered - cut, -1)
        if output := b"".join(parts):
            for sink in self._sinks:
                sink(output)


def _pieces(secret: bytes) -> list[bytes]:
    whole = [secret[start : start + _PIECE] for start in range(0, len(secret) - _PIECE, _PIECE)]
    return [*whole, secret[-_PIECE:]] if secret else []


def _build_sieve(patterns: list[bytes]) -> tuple[int, BytesAhoCorasick]:
    stride = max(1, min(_WIDEST_STRIDE, min(map(len, patterns)) // _SIEVE_BYTES))
    samples = {
        pattern[offset::stride][: 2 * _SIEVE_BYTES] for pattern in patterns for offset in range(stride)
    }
    return stride, BytesAhoCorasick(samples, implementation=Implementation.DFA)
