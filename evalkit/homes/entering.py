"""Write a new lesson into a home, in the notation of the place where it goes."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from string import digits

from evalkit.errors import InputError
from evalkit.homes import kinds
from evalkit.homes.blocks import Block, find_blocks
from evalkit.homes.document import read_lines
from evalkit.homes.home import Home
from evalkit.homes.index import is_index
from evalkit.homes.links import leaves_home
from evalkit.homes.memory import Lesson
from evalkit.homes.notation import BOOKKEEPING
from evalkit.homes.wording import Index, words

HYPOTHESES = "Open hypotheses"
DEFAULT_SECTION = "Lessons"
_CLEAR_MATCH = 0.35
_JOURNALS = ("lessons.md", "learnings.md", "memory.md")


@dataclass(frozen=True)
class NewLesson:
    text: str
    incident: str | None = None  # None for a hypothesis
    level: str | None = None
    file: str | None = None
    section: str | None = None
    finding: str = "finding"  # leverage or pitfall, for Arbor


def files_with(home: Home, new: NewLesson, today: date, retired: Iterable[str]) -> dict[str, bytes]:
    """The files that change or appear when the lesson is entered. `retired` are lessons' texts."""
    name = _named(home, new.file) if new.file else _best_file(home, new.text)
    peers = [lesson for lesson in home.lessons if lesson.file == name]
    kind = peers[-1].kind if peers else "item"
    if kind == "file" and not new.incident:
        name, peers, kind = "lessons.md", [], "item"
    section = new.section if new.incident else HYPOTHESES
    source = re.sub(r"[\s·•|;,()<>]+|\s[-–]\s", " ", new.incident or "").strip()[:200]
    line, level = " ".join(new.text.split()), (new.level or "").capitalize()
    if new.incident and home.path == home.root:
        if kind == "finding":
            return _arbor_run(home, name, line, new, today)
        indexes_topics = is_index(name) and not peers
        if kind == "file" or (indexes_topics and home.lessons):
            return _own_file(home, name, new.text, source, today)
    if kind == "row" and new.incident and kinds.is_gtm(name) and not section:
        marks = {"id": _next_label(home, peers[-1], retired), "level": level, "source": source}
        marks |= {"date": f"{today:%Y-%m}", "status": "provisional"}
        if peers[-1].status != "retired" and (row := _row(peers[-1].columns, line, marks)):
            return {name: _after_line(name, home.files[name], peers[-1].line, row, gap=False)}
    if kind == "entry":
        counters = "helpful=0 harmful=0 :: " if "helpful=" in peers[-1].text else ""
        text = f"[{_next_label(home, peers[-1], retired)}] {counters}{line}"
    elif kind == "section" and new.incident:
        return {name: _appended(home.files[name], _section(peers, new.text, source, today))}
    else:
        text = "- " + new.text.strip().replace("\n", "\n  ")
        tagged = sum(bool(x.marks.level or x.marks.status) for x in peers) * 4 > len(peers)
        if new.incident and (kinds.is_gtm(name) or tagged):
            parts = [level, source, f"{today:%Y-%m}", "provisional"]
            tag = f"({' · '.join(filter(None, parts))})"
            text += f"\n  {tag}" if text.endswith("```") else f" {tag}"
    return {name: _inserted(name, home.files.get(name, b""), text, section, kind == "entry")}


def _named(home: Home, file: str) -> str:
    wanted = file.removeprefix("./").lower()
    found = [n for n in home.layouts if wanted in (n.lower(), n.lower().removesuffix(".md"))]
    found = found or [name for name in home.layouts if kinds.base_name(name) == wanted]
    if len(found) == 1:
        return next(n for n, layout in home.layouts.items() if layout is home.layouts[found[0]])
    if found or leaves_home(file) or ".." in file.split("/") or not file.endswith(".md"):
        raise InputError(
            f"{file} is not one file of this home: {', '.join(list(home.layouts)[:8])}"
        )
    return file.removeprefix("./")


def _best_file(home: Home, text: str) -> str:
    """A file kept for lessons, else the agent's main file, else the nearest in subject."""
    lessons = [x for x in home.lessons if x.kind != "skill" and kinds.OUTSIDE not in x.file]
    filled = {lesson.file for lesson in lessons}
    for name in home.layouts:
        if kinds.base_name(name) in _JOURNALS:
            return name
    for name in sorted(home.layouts, key=lambda name: name not in filled):
        if kinds.is_native(name) and "/" not in name and (name in filled or not filled):
            return name
    if not lessons:
        return next((name for name in home.layouts if "SKILL" not in name), "lessons.md")
    matches = Index(lesson.wording for lesson in lessons).search(text)
    nearest = max(matches, key=matches.__getitem__, default=0)
    icp = [name for name in home.layouts if kinds.base_name(name) == "icp.md"]
    return icp[0] if icp and matches.get(nearest, 0) < _CLEAR_MATCH else lessons[nearest].file


def _inserted(name: str, content: bytes, text: str, section: str | None, flat: bool) -> bytes:
    """A heading or a lead-in gives meaning to what is under it, so none is joined unasked."""
    lines = read_lines(name, content)
    blocks = find_blocks(lines, name)
    titles = {
        at: lines[block.start].strip().strip("# ").casefold()
        for at, block in enumerate(blocks)
        if block.kind == "heading"
    }
    led_in = any(
        b.kind == "paragraph" and lines[b.end - 1].rstrip("*_ \r\n")[-1:] == ":" for b in blocks
    )
    if section is None and not flat and (led_in or any(blocks[at].level > 1 for at in titles)):
        section = DEFAULT_SECTION
    last: Block | None = blocks[-1] if blocks else None
    if section:
        wanted = section.casefold()
        found = [at for at, title in titles.items() if title.startswith(wanted)]
        if not found:
            return _appended(content, f"## {section}\n\n{text}")
        start = min(reversed(found), key=lambda at: titles[at] != wanted)
        last = blocks[next((at for at in titles if at > start), len(blocks)) - 1]
    elif HYPOTHESES.casefold() in list(titles.values())[-1:]:
        last = blocks[max(max(titles) - 1, 0)]
    if last is None:
        return _appended(content, text)
    if last.kind == "item" and not flat:
        text = _next_mark(lines[last.start]) + text.removeprefix("- ")
    return _after_line(name, content, last.end, text, gap=last.kind != "item")


def _after_line(name: str, content: bytes, line: int, text: str, *, gap: bool) -> bytes:
    rest = "".join(read_lines(name, content)[line:]).encode()
    return _appended(content[: len(content) - len(rest)], text, gap=gap) + rest


def _next_mark(item: str) -> str:
    """What starts the next item: this one's bullet, the next number, or in plain text nothing."""
    if number := re.match(r"\s*(\d{1,9})([.)])\s", item):
        return f"{int(number[1]) + 1}{number[2]} "
    bullet = re.match(r"\s*([-*+•]\s|・)", item)
    return bullet[1] if bullet else ""


def _appended(content: bytes, text: str, *, gap: bool = True) -> bytes:
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    if content.removeprefix("\ufeff".encode()):
        content += b"" if content.endswith((b"\n", b"\r")) else ending
        content += ending if gap and not content.endswith(ending * 2) else b""
    return content + f"{text}\n".encode().replace(b"\n", ending)


def _next_label(home: Home, peer: Lesson, retired: Iterable[str]) -> str:
    """A label like the peer's. Those that were retired, or are still cited, are not used again."""
    label = peer.marks.label or ""
    texts = " ".join([*retired, *(lesson.text for lesson in home.lessons)])
    family = (
        r"\[[A-Za-z][\w-]{0,30}[-_]" if peer.kind == "entry" else re.escape(label.rstrip(digits))
    )
    following = max(map(int, re.findall(rf"(?<!\w){family}(\d{{1,9}})", texts)), default=0) + 1
    return re.sub(r"\d+$", lambda old: str(following).zfill(len(old[0])), label)


def _row(columns: Sequence[str], line: str, marks: Mapping[str, str]) -> str | None:
    """The lesson as a table's next row, if the table has columns for its status and source."""
    said = next((column for column in columns if column not in BOOKKEEPING), None)
    if said is None or not {"status", "source"} <= set(columns):
        return None
    cells = {**marks, said: line.replace("|", r"\|")}
    return f"| {' | '.join(cells.get(column, '') for column in columns)} |"


def _section(peers: list[Lesson], text: str, source: str, today: date) -> str:
    depth = re.match("#*", peers[-1].text)
    marks = (depth and depth[0]) or "##"
    body = re.sub(r"(?m)^#", r"\\#", text.strip())
    if label := peers[-1].marks.label:
        prefix = f"{label.partition('-')[0]}-{today:%Y%m%d}-"
        number = sum((peer.marks.label or "").startswith(prefix) for peer in peers) + 1
        fields = f"**Logged**: {today}\n**Status**: provisional\n**Source**: {source}"
        return f"{marks} [{prefix}{number:03}]\n\n{fields}\n\n{marks}# Summary\n{body}\n\n---"
    return f"{marks} {today}\n\n{body}\n\n**Source**: {source}"


def _own_file(home: Home, peer: str, text: str, source: str, today: date) -> dict[str, bytes]:
    folder, slug = kinds.folder_of(peer), "-".join(words(text)[:6])[:60] or "lesson"
    while f"{folder}{slug}.md" in home.files:
        slug += "-2"
    summary = " ".join(text.split())[:150]
    index = next(
        (name for name in home.layouts if name.lower() == f"{folder}memory.md".lower()), None
    )
    fields = {"name": slug, "description": summary, "type": "feedback"} if index else {"id": slug}
    fields |= {"date": str(today), "status": "provisional", "source": source}
    front = "".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items()
    )
    files = {f"{folder}{slug}.md": f"---\n{front}---\n\n{text.strip()}\n".encode()}
    if index:
        files[index] = _appended(home.files[index], f"- [{slug}]({slug}.md) — {summary}", gap=False)
    return files


def _arbor_run(home: Home, peer: str, line: str, new: NewLesson, today: date) -> dict[str, bytes]:
    run = f"{kinds.folder_of(kinds.folder_of(peer)[:-1])}evalkit-{today}/"
    record = {"kind": new.finding, "about": "", "note": line, "source": new.incident}
    additions = {
        f"{run}EXPERIENCE.md": f"- **[{new.finding}]** {line}",
        f"{run}findings.jsonl": json.dumps(record, ensure_ascii=False),
    }
    return {n: _appended(home.files.get(n, b""), text, gap=False) for n, text in additions.items()}
