"""Split a Markdown file into lessons and the scaffolding that they need."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from evalkit.homes import kinds
from evalkit.homes.blocks import (
    BOLD_FIELD,
    IMPORT_LINE,
    LINK_DEFINITION,
    LONE_TAG,
    SUMMARY,
    Block,
    find_blocks,
)
from evalkit.homes.document import Document, Draft, Part
from evalkit.homes.notation import COUNTERS, DATE, FIELD, cells, key_of, plain_wording
from evalkit.homes.titles import BOLD_TITLE, LEAD_IN, closing_warning, ends_in_colon, negating

PIN = re.compile(r"<!--\s*(?:evalkit\s*:?\s*)?(?:pin|pinned|keep)\b[^<>]*-->", re.IGNORECASE)
_ENTRY = re.compile(r"\[([A-Z]{2,5}-[\w-]+)\]")
_EXAMPLE = re.compile(r"\bexamples? (?:for|of) (?:rule|item|point) #?(\d+)", re.IGNORECASE)
_NUMBER = re.compile(r"\s*(\d+)[.)]")
_CONTENTS_LINE = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+\[[^\[\]]+\]\(#([^()\s]+)\)\s*$")
_STAMP = re.compile(r"[>*_ ]*(?:last )?(?:updated|reviewed|modified)[:*_ ]+(.{4,20}?)[.*_]*", re.I)
# "Retired endpoints" heads lessons that are in force.
_RETIRED = re.compile(r"retired(?: (?:lesson|rule|play|line|item|note)s)?\s*(?:$|[^\w\s])")
_PLAY_FIELDS = ("status", "retired", "rules learned")


class _Heading(NamedTuple):
    level: int
    title: str
    lessons: list[Draft]  # all that are under it, so far


class Splitter:
    """Scaffolding holds a list of the lessons that need it, which fills as they are read."""

    def __init__(self, document: Document, unit: str | None) -> None:
        self.document = document
        self.unit = unit
        self.gtm = kinds.is_gtm(document.name)
        self.blocks = find_blocks(document.lines, document.name)
        self.headings = [_Heading(0, "", [])]  # those now open, from the file itself inwards
        self.scaffolds: list[tuple[Part, list[Draft]]] = []  # each with its section's lessons
        self.lead_ins: list[list[Draft]] = []  # of the list or table being read
        self.lead_in = ""
        self.columns: list[str] = []
        self.previous: Draft | None = None  # the lesson that a code block here would belong to
        self.pins: list[Part] = []  # pin comments that wait for their lesson
        self.contents: list[tuple[Part, str]] = []  # lines of a table of contents, with anchors
        self.anchors: dict[str, list[Draft]] = {}  # the lessons under each heading

    def split(self) -> None:
        at = 0
        while at < len(self.blocks):
            block = self.blocks[at]
            at += self._heading(at) if block.kind == "heading" else self._block(at)
        for part, around in self.scaffolds:
            if part.drafts and PIN.search(self.document.text(part.start, part.end)):
                for draft in part.drafts:
                    draft.pinned = True
            part.drafts = part.drafts or around
        for part, anchor in self.contents:
            part.drafts = self.anchors.get(_anchor(anchor)) or part.drafts

    def _block(self, at: int) -> int:
        block, following = self.blocks[at], self.blocks[at + 1 : at + 2]
        text = self._text(block)
        if block.kind == "comment" and PIN.search(text):
            self.pins.append(self._scaffold(block))
        elif block.kind == "paragraph" and (rule := self._rule_shown_by(text)):
            self.document.extend(rule, block.start, block.end)
            self.previous = rule
        elif _leads_in(block, text, following[0].kind if following else ""):
            self.lead_ins, self.previous = [self._scaffold(block).drafts], None
            self.lead_in = plain_wording(re.sub(r"</?(?:details|summary)[^<>]*>", "", text))
        elif block.kind == "item" and all(map(_CONTENTS_LINE.match, text.split("\n"))):
            for line, anchor in enumerate(re.findall(r"\]\(#([^()\s]+)\)", text), block.start):
                self.contents.append((self._scaffold(Block("item", line, line + 1)), anchor))
        elif block.kind in ("front", "rule", "comment") or self._is_blurb(block, text):
            part = self._scaffold(block)
            if IMPORT_LINE.match(text):
                part.shown = ""
            elif LONE_TAG.match(text) or LINK_DEFINITION.match(text):
                part.drafts = self.headings[0].lessons
        elif block.kind == "header":
            if self.previous or len(self.lead_ins) > 1:
                self.lead_ins, self.lead_in, self.previous = [], "", None
            self.lead_ins.append(self._scaffold(block).drafts)
            self.columns = [key_of(cell[0]) for cell in cells(self.document.lines[block.start])]
        elif self.previous and self._continues(block, self.previous):
            self.document.extend(self.previous, block.start, block.end)
        else:
            self._lesson(block)
        return 1

    def _lesson(self, block: Block) -> None:
        kind = block.kind if block.kind in ("item", "row") else "paragraph"
        if self.previous and (kind != self.previous.kind or kind == "paragraph"):
            self.lead_ins, self.lead_in = [], ""
            if kind == "item" and (warning := closing_warning(plain_wording(self.previous.text))):
                self.previous.pinned, self.lead_in = True, warning
        draft = self._begin(kind, block.start)
        draft.lead_in = self.lead_in
        self.document.extend(draft, block.start, block.end)
        if kind == "row":
            values = [cell[0].strip() for cell in cells(draft.text)]
            draft.fields = list(zip([*self.columns, *[""] * len(values)], values, strict=False))
        elif number := _NUMBER.match(draft.text):
            draft.number = number[1]
        elif COUNTERS.match(draft.text):
            draft.kind, draft.negated_by = "entry", ""  # a playbook's entries stand alone
        self.previous = draft

    def _heading(self, at: int) -> int:
        """Reads a heading, with its section if that is one lesson. Returns the blocks taken."""
        block = self.blocks[at]
        title = self.document.lines[block.start].strip().strip("#").strip()
        while self.headings[-1].level >= block.level:
            self.headings.pop()
        self.lead_ins, self.lead_in, self.previous = [], "", None
        rest = (self.blocks[later] for later in range(at + 1, len(self.blocks)))
        body = list(takewhile(lambda b: b.kind != "heading" or b.level > block.level, rest))
        own = list(takewhile(lambda b: b.kind != "heading", body))
        if body and self._is_one_lesson(block, title, body, own):
            taken = body if block.level > 1 else own
            draft = self._begin("section", block.start)
            self.document.extend(draft, block.start, taken[-1].end)
            self.anchors.setdefault(_anchor(title), [draft])
            if entry := _ENTRY.match(title):
                draft.fields.append(("id", entry[1]))
            return 1 + len(taken)
        part = self._scaffold(block)
        for pin in self.pins:
            pin.drafts = part.drafts
        self.pins = []
        self.headings.append(_Heading(block.level, title, part.drafts))
        self.anchors.setdefault(_anchor(title), part.drafts)
        if self.gtm and not self.unit and any(self._field(b) in _PLAY_FIELDS for b in own):
            self._play(block, part, own)
            return 1 + len(own)
        return 1

    def _is_one_lesson(self, block: Block, title: str, body: list[Block], own: list[Block]) -> bool:
        if self.unit == "section":
            return block.level > 1 or bool(own)
        if self.unit or self.gtm or block.level == 1:
            return False
        groups_by_day = DATE.fullmatch(title) and not own  # its subsections are the lessons
        dated = DATE.search(title) and not kinds.is_native(self.document.name)
        return bool(_ENTRY.match(title) or (dated and not groups_by_day))

    def _play(self, heading: Block, part: Part, body: list[Block]) -> None:
        """A play is one lesson, and each rule learned from it is another."""
        roles = list(self._roles(body))
        play = self._begin("play", heading.start) if "play" in roles else None
        if play:
            play.text, part.scaffold = self.document.text(heading.start, heading.end), False
        for block, role in zip(body, roles, strict=True):
            if role != "label":
                owner = play if play and role == "play" else self._begin("item", block.start)
                self.document.extend(owner, block.start, block.end)
                continue
            inner = self.document.lines[block.start + 1 : block.end]
            indent = min((len(x) - len(x.lstrip()) for x in inner if x.strip()), default=0)
            self.lead_ins = [self._scaffold(Block("item", block.start, block.start + 1)).drafts]
            for rule in find_blocks(["\n", *(line[indent:] for line in inner)]):
                start, end = block.start + rule.start, block.start + rule.end
                self.document.extend(self._begin("item", start), start, end)

    def _roles(self, body: list[Block]) -> Iterator[str]:
        """Each block is about the play, or is the label of its rules, or is one of those rules."""
        listing = False  # under a label that is no list item, so that its rules are not indented
        for block in body:
            line = self.document.lines[block.start]
            field = FIELD.match(line)
            if field and self._field(block) == "rules learned" and not field["value"].strip():
                listing = not line.startswith(("- ", "* ", "+ "))
                yield "label"
            else:
                listing = listing and block.kind == "item" and not BOLD_FIELD.match(line)
                yield "rule" if listing else "play"

    def _begin(self, kind: str, start: int) -> Draft:
        draft = self.document.begin(kind, start, self.headings[-1].title)
        for heading in self.headings:
            title = heading.title.lower().strip("*_")
            if _RETIRED.match(title) or (self.gtm and title.startswith("retired")):
                draft.status = "retired"
            elif title.startswith("open hypothes"):
                draft.status = "hypothesis"
        # A file's title speaks only for what has no heading of its own.
        titles = [x.title for x in self.headings if x.level > 1 or x is self.headings[-1]]
        draft.negated_by = negating([*titles, self.lead_in] if kind in ("item", "row") else titles)
        for under in [*(heading.lessons for heading in self.headings), *self.lead_ins]:
            under.append(draft)
        for pin in self.pins:
            pin.drafts, pin.scaffold = [draft], False
        self.pins = []
        return draft

    def _scaffold(self, block: Block) -> Part:
        """Lines that stay with the lessons added to them, or else with the section around them."""
        part = Part(block.start, block.end, [], scaffold=True)
        self.document.parts.append(part)
        self.scaffolds.append((part, self.headings[-1].lessons))
        return part

    def _continues(self, block: Block, lesson: Draft) -> bool:
        return block.kind == "code" or (block.kind == "quote" and ends_in_colon(lesson.text))

    def _is_blurb(self, block: Block, text: str) -> bool:
        """Whether it is about the file, as "Last updated: 2026-09" is."""
        if (stamp := _STAMP.fullmatch(text)) and DATE.fullmatch(stamp[1]):
            return True
        return self.gtm and block.kind == "quote" and self.headings[-1].level <= 1

    def _rule_shown_by(self, text: str) -> Draft | None:
        if not (example := _EXAMPLE.search(text[:80])):
            return None
        earlier = reversed(self.document.drafts[-200:])
        return next((draft for draft in earlier if draft.number == example[1]), None)

    def _field(self, block: Block) -> str | None:
        match = FIELD.match(self.document.lines[block.start])
        return key_of(match["key"]) if match else None

    def _text(self, block: Block) -> str:
        return self.document.text(block.start, block.end).strip()


def _leads_in(block: Block, text: str, following: str) -> bool:
    """Whether it only introduces what follows, and so says nothing without it."""
    if block.kind != "paragraph":
        return block.kind == "rule" and bool(SUMMARY.match(text))
    if following in ("item", "header") and BOLD_TITLE.fullmatch(text):
        return True
    return following not in ("code", "quote") and bool(LEAD_IN.fullmatch(text))


def _anchor(title: str) -> str:
    return "".join(filter(str.isalnum, title.lower()))
