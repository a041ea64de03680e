"""Where a coding agent looks for memory, and how much of what is there reaches its model."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from evalkit.errors import InputError
from evalkit.homes.kinds import folder_of, is_native, is_skill_part
from evalkit.homes.links import imports
from evalkit.homes.memory import Lesson, Memory

_INDEX = re.compile(r"(?:.*/)?memory/MEMORY\.md|MEMORY\.md")
_INDEX_LINES, _INDEX_BYTES = 200, 25_000
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


@dataclass(frozen=True)
class Reader:
    """One agent's habits, as observed in the requests that it sends."""

    name: str
    entries: tuple[str, ...]  # the first of these that has content is read
    skills: tuple[str, ...]  # folders that hold a `skills` folder
    also: str = r"(?!)"  # a pattern for further files, read at once or when the work gets there
    import_hops: int = 0
    max_bytes: int | None = None  # where the entry file is cut
    skips_over: int | None = None  # a larger file is dropped whole
    drops_comments: bool = False
    auto_memory: bool = False

    @property
    def entry(self) -> str:
        return next(name for name in self.entries if "override" not in name)

    def reads(self, name: str) -> bool:
        is_skill = name.startswith(tuple(f"{folder}/skills/" for folder in self.skills))
        is_index = self.auto_memory and _INDEX.fullmatch(name)
        return bool(name in self.entries or is_skill or is_index or re.fullmatch(self.also, name))


class Delivery:
    """One selection of lessons, laid out for one agent.

    A home made for coding agents keeps its own layout, so what the agent would miss in real use it
    misses here. Any other home becomes the agent's entry file. The whole home decides which,
    since a decision by the selection would deliver a file only while others are withheld.
    """

    def __init__(self, reader: Reader, memory: Memory, *, translate: bool = False) -> None:
        self._reader, self._memory = reader, memory
        self._home: Collection[str] = memory.home_files or memory.files.keys()
        cards = [name for name in self._home if name.rpartition("/")[2] == "SKILL.md"]
        self._as_is = not translate and any(
            (is_native(name) or reader.reads(name)) and not is_skill_part(name)
            for name in self._home
        )
        self.files: dict[str, bytes] = {}  # by their path in the workspace
        self.notes: dict[str, bytes] = {}  # by their path in the auto-memory folder
        self._moved: dict[str, str] = {}
        self._cards = cards
        self._translate = translate
        self._lay_out()

    def _lay_out(self) -> None:
        memory, reader = self._memory, self._reader
        indexes = sorted(filter(_INDEX.fullmatch, self._home), key=lambda name: (len(name), name))
        self._notes_at = folder_of(indexes[0]) if indexes and reader.auto_memory else None
        prose = {}
        for name, content in memory.files.items():
            if card := next((c for c in self._cards if name.startswith(folder_of(c))), None):
                self._moved[name] = self._skill_path(name, card)
                self.files[self._moved[name]] = content
            elif not self._as_is:
                prose[name] = content
            elif folder_of(name) == self._notes_at and not is_native(name):
                self.notes[name.rpartition("/")[2]] = content
            else:
                self.files[name] = content
        if not self._as_is:
            # The home's own text would put the skills' bodies in front of the model.
            joined = b"\n\n".join(dict.fromkeys(prose.values()))
            if text := joined if self._cards else memory.text.encode():
                self.files[reader.entry] = text

    def _skill_path(self, name: str, card: str) -> str:
        if self._reader.reads(card) or (is_skill_part(card) and not self._translate):
            return name
        folder = folder_of(card)
        title = folder.rstrip("/").rpartition("/")[2] or "skill"
        return f"{self._reader.skills[0]}/skills/{title}/{name.removeprefix(folder)}"

    def require_readable(self) -> None:
        """Refuse a home of which nothing would load: both arms would be the same."""
        reader = self._reader
        skills = [self._skill_path(card, card) for card in self._cards]
        loose = [n for n in self._home if not n.startswith(tuple(map(folder_of, self._cards)))]
        if not self._home or (loose and not self._as_is) or any(map(reader.reads, skills + loose)):
            return
        raise InputError(
            f"{reader.name} reads {reader.entry}, and none of this home's files "
            f"({', '.join(sorted(self._home)[:3])}). Rename them, or set `translate = true` under "
            f"[agent.options] to measure the same lessons as {reader.entry}."
        )

    def loaded(self) -> frozenset[str]:
        """The lessons that reach the model whole, at once or when it opens them."""
        shown = self._shown()
        # A lesson names only the first of identical files.
        by_content = {self._memory.files.get(name): text for name, text in shown.items()}
        squeezed: dict[bytes, str] = {}

        def arrives(lesson: Lesson) -> bool:
            if lesson.file in self._moved:
                return self._reader.reads(self._moved[lesson.file])
            if self._reader.drops_comments and not _COMMENT.sub("", lesson.text).strip():
                return False
            if self._as_is:
                whole = self._memory.files[lesson.file]
                part = by_content.get(whole, b"")
            else:
                whole, part = (of.get(self._reader.entry, b"") for of in (self.files, shown))
            if len(part) in (0, len(whole)):
                return bool(part)
            if part not in squeezed:
                squeezed[part] = _squeeze(part.decode(errors="replace"))
            return any(_squeeze(text) in squeezed[part] for text in (lesson.text, lesson.wording))

        return frozenset(lesson.id for lesson in self._memory.lessons if arrives(lesson))

    def _shown(self) -> dict[str, bytes]:
        reader, files = self._reader, self.files
        entry = next((name for name in reader.entries if files.get(name, b"").strip()), None)
        shown = {name: files[name] for name in files if re.fullmatch(reader.also, name)}
        if entry:
            shown[entry] = files[entry][: reader.max_bytes]
        for _ in range(reader.import_hops):
            texts = {name: content.decode(errors="replace") for name, content in shown.items()}
            wanted = [target for name, text in texts.items() for target in imports(name, text)]
            shown |= {name: files[name] for name in wanted if name in files}
        if reader.skips_over:
            shown = {name: text for name, text in shown.items() if len(text) <= reader.skips_over}
        return shown | self._shown_notes()

    def _shown_notes(self) -> dict[str, bytes]:
        """The start of the auto-memory index, and the notes that it points to."""
        lines = self.notes.get("MEMORY.md", b"").splitlines(keepends=True)
        index = b"".join(lines[:_INDEX_LINES])[:_INDEX_BYTES]
        notes = {name: text for name, text in self.notes.items() if name.encode() in index}
        return {f"{self._notes_at}{n}": text for n, text in (notes | {"MEMORY.md": index}).items()}

    def opened(self, calls: Collection[tuple[str, str]]) -> tuple[str, ...]:
        """The skills that tool calls, each a name and its arguments as JSON, opened."""

        def was_opened(lesson: Lesson) -> bool:
            path = self._moved[lesson.file]
            titles = [path.split("/")[-2], *re.findall(r"(?m)^name:\W*([\w-]+)", lesson.text)[:1]]
            return any(
                path in arguments
                or ("skill" in tool.lower() and any(f'"{title}"' in arguments for title in titles))
                for tool, arguments in calls
            )

        skills = (lesson for lesson in self._memory.lessons if lesson.file in self._moved)
        return tuple(lesson.id for lesson in skills if was_opened(lesson))


def _squeeze(text: str) -> str:
    return "".join(text.split())
