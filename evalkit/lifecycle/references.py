"""References from lessons to ids and paths that are gone."""

import os
import re
from collections.abc import Iterator

from evalkit.homes import kinds
from evalkit.homes.home import Home
from evalkit.homes.links import imports, leaves_home, links, without_fences
from evalkit.homes.memory import Lesson

_LABEL = re.compile(r"(?<![\w/-])([A-Za-z]{1,5})-\d[\w-]*")
_PATH = re.compile(r"`((?:\./)?[\w.-]+(?:/[\w.-]+)*/(?:[\w-][\w.-]*\.[a-z]{1,5})?)`")
_EXAMPLE = re.compile(r"path/to|\.\.|^[\w-]+\.(?:com|org|io|net|dev)/|\b(?:foo|bar|my_\w+|xx+)\b")


def broken_references(home: Home) -> Iterator[tuple[Lesson, str, bool]]:
    """Each lesson with a reference that leads nowhere, and whether it surely meant this home."""
    labels = {lesson.marks.label for lesson in home.lessons if lesson.marks.label}
    families = {label.partition("-")[0] for label in labels}
    families |= {"P"} if any(map(kinds.is_gtm, home.files)) else set()
    for lesson in home.lessons:
        text = without_fences(lesson.text)
        cited = (match[0] for match in _LABEL.finditer(text) if match[1] in families)
        for label in dict.fromkeys(cited):
            if label not in labels:
                yield lesson, f"it cites {label}, which no lesson is called", True
        linked = links(lesson.file, text)
        if kinds.is_native(lesson.file):
            linked += [path for path in imports(lesson.file, text) if path.endswith(".md")]
        # Other kinds of lesson tell of work that was done somewhere else.
        quoted = _PATH.findall(text) if lesson.kind in ("item", "paragraph", "row", "play") else []
        for path in dict.fromkeys([*linked, *quoted]):
            if not (leaves_home(path) or _EXAMPLE.search(path) or _exists(home, lesson, path)):
                sure = path in linked or _exists(home, lesson, path.split("/")[0])
                yield lesson, f"it refers to {path}, which is not there", sure


def _exists(home: Home, lesson: Lesson, path: str) -> bool:
    places = (home.root / path, home.root / kinds.folder_of(lesson.file) / path)
    return any(map(os.path.exists, places))
