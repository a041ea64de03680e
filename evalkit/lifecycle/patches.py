"""A file's change, recorded so that it can be taken back even after other edits."""

import zlib
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from evalkit.errors import Refused
from evalkit.files import digest

_CONTEXT = 12  # lines remembered on each side of a change
_BLANK = "-"
_BOM = "\ufeff"


@dataclass(frozen=True)
class Hunk:
    at: int  # where `new` starts in the changed file
    old: list[str]
    new: list[str]
    above: str  # short hashes of the lines around it
    below: str


@dataclass(frozen=True)
class Patch:
    file: str
    hunks: list[Hunk]
    after: str | None  # the changed file's hash; None if it was deleted
    created: bool = False
    mode: int | None = None  # a deleted file's permissions

    @classmethod
    def between(cls, file: str, before: bytes | None, after: bytes | None) -> "Patch":
        old, new = _lines(before), _lines(after)
        hunks = []
        for action, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
            if action != "equal":
                sides = new[max(0, c - _CONTEXT) : c], new[d : d + _CONTEXT]
                hunks.append(Hunk(c, old[a:b], new[c:d], *(" ".join(map(_key, s)) for s in sides)))
        return cls(file, hunks, None if after is None else digest(after), before is None)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Patch":
        return cls(**{**record, "hunks": [Hunk(**hunk) for hunk in record["hunks"]]})

    def is_current(self, content: bytes | None) -> bool:
        return self.after == (None if content is None else digest(content))

    def reverse(self, content: bytes | None) -> bytes | None:
        """The file without this change, or None if the change made it."""
        lines = _lines(content)
        if self.is_current(content):
            for hunk in reversed(self.hunks):
                lines[hunk.at : hunk.at + len(hunk.new)] = hunk.old
            return None if self.created else _join(lines)
        if content is None or self.after is None:
            since = "deleted" if content is None else "created again"
            raise Refused(f"{self.file} has been {since} since then")
        matcher = SequenceMatcher(lambda key: key == _BLANK, [], [*map(_key, lines)], False)
        places = [(self._locate(hunk, matcher, lines), at) for at, hunk in enumerate(self.hunks)]
        ending = "\r\n" if b"\r\n" in content else "\n"
        for (start, end), at in sorted(places, reverse=True):
            old = [line.rstrip("\r\n") + ending for line in self.hunks[at].old if line != _BOM]
            if old and start and not lines[start - 1].endswith(("\n", "\r", _BOM)):
                lines[start - 1] += ending
            lines[start:end] = old
        return _join(lines)

    def _locate(
        self, hunk: Hunk, matcher: SequenceMatcher[str], lines: list[str]
    ) -> tuple[int, int]:
        above, below = hunk.above.split(), hunk.below.split()
        window = [*above, *map(_key, hunk.new), *below]
        matcher.set_seq1(window)
        found = {a + n: b + n for a, b, size in matcher.get_matching_blocks() for n in range(size)}
        first, last = len(above), len(above) + len(hunk.new)
        if written := [at for at in range(first, last) if window[at] != _BLANK]:
            if all(at in found for at in written):
                held = [found[at] for at in range(first, last) if at in found]
                if held[-1] - held[0] + 1 == len(held):
                    return _sparing_heading(held[0], held[-1] + 1, hunk, lines), held[-1] + 1
            line = hunk.new[written[0] - first].strip()
            raise Refused(f"{self.file}: this text has been edited or moved since then: {line}")
        anchors = [at for at in found if window[at] != _BLANK]
        if not anchors and set(window) - {_BLANK}:
            raise Refused(f"{self.file}: the lines around line {hunk.at + 1} have all changed")
        if first - 1 not in found and last in found:
            return found[last], found[last]
        earlier, later = [at for at in found if at < first], [at for at in found if at >= last]
        limit = found[min(later)] if later else len(lines)
        start = min(found[max(earlier)] + first - max(earlier), limit) if earlier else limit
        while start < limit and lines[start][0] in " \t":  # text added to the lesson above
            start += 1
        return start, start


def _sparing_heading(start: int, end: int, hunk: Hunk, lines: list[str]) -> int:
    """A heading that came with a lesson stays if others have since been added under it."""
    headings = [at for at in range(start, end - 2) if lines[at].startswith("## ")]
    in_use = not hunk.old and end < len(lines) and lines[end].startswith("- ")
    return headings[0] + 2 if headings and in_use else start


def _lines(content: bytes | None) -> list[str]:
    """A byte-order mark counts as a line, so that it never travels with a lesson."""
    body = (content or b"").removeprefix(_BOM.encode())
    lines = [line.decode(errors="surrogateescape") for line in body.splitlines(keepends=True)]
    return [_BOM, *lines] if content and body != content else lines


def _join(lines: list[str]) -> bytes:
    return "".join(lines).encode(errors="surrogateescape")


def _key(line: str) -> str:
    text = line.rstrip().encode(errors="surrogateescape")
    return f"{zlib.crc32(text) >> 8:06x}" if text else _BLANK
