"""MEMORY.md, the index of an auto-memory: the topics that it names, and its lines without some."""

import re
from collections.abc import Mapping, Set
from itertools import pairwise

from evalkit.homes import kinds
from evalkit.homes.links import LINK, target_of

_NAMED = re.compile(rf"{LINK.pattern}|(?<![\w/.@-])(?P<bare>[\w-]{{1,100}}\.md)\b")
_MARK = r"[ \t]*(?:(?:[-*+|]|\d+[.)])[ \t]+)?"
# Where the words on one topic end and those on the next begin, the likeliest first.
_BREAKS = [
    re.compile(pattern)
    for pattern in (rf"\r?\n{_MARK}", r";\s*", r"\.\s+|。", r"\s[·|]\s", r",\s*|、", r"\sand\s")
]


def is_index(name: str) -> bool:
    return kinds.base_name(name) == "memory.md"


def topics_named(index: str, text: str) -> list[str]:
    return [topic for topic, _, _ in _mentions(index, text)]


def naming_only(index: str, ids: Mapping[str, str], text: str, kept: Set[str]) -> str:
    """A line on several topics, less the words on those not kept. `ids` are the topics' lessons."""
    found = [mention for mention in _mentions(index, text) if mention[0] in ids]
    if not found:
        return text
    head = max(match.end() for match in re.finditer(rf"(?:^|\n){_MARK}", text[: found[0][1]]))
    tail = len(text.rstrip("| \t\r\n"))
    breaks = [(head, head), *(_break(text, one[2], other[1]) for one, other in pairwise(found))]
    said: list[str] = []
    for (topic, _, _), ((gap, start), (end, _)) in zip(
        found, pairwise([*breaks, (tail, tail)]), strict=True
    ):
        if ids[topic] in kept:
            said.append(text[gap if said else start : end])
    return text[:head] + "".join(said) + text[tail:]


def _mentions(index: str, text: str) -> list[tuple[str, int, int]]:
    """Links, and the bare names of files beside the index, with where each starts and ends."""
    found = []
    for match in _NAMED.finditer(text):
        if not match["bare"]:
            found.append((target_of(index, match), *match.span()))
        elif not (kinds.is_recognised(match["bare"]) or kinds.is_gtm(match["bare"])):
            found.append((kinds.folder_of(index) + match["bare"], *match.span()))
    return found


def _break(text: str, start: int, end: int) -> tuple[int, int]:
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, start, end)):
            return found[-1].span()
    space = text.rfind(" ", start, end)
    return (space, space + 1) if space >= 0 else (end, end)
