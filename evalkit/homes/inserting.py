"""Put text into a file at the right place, with the file's own list marks and line endings."""

import re

from evalkit.homes.blocks import Block, find_blocks
from evalkit.homes.document import read_lines

HYPOTHESES = "Open hypotheses"
DEFAULT_SECTION = "Lessons"


def inserted(name: str, content: bytes, text: str, section: str | None, *, is_item: bool) -> bytes:
    """At the end of `section`, which is made if it is missing, or else of the file.

    A heading or a lead-in gives meaning to the items under it, so none is joined unasked.
    """
    lines = read_lines(name, content)
    blocks = find_blocks(lines, name)
    if section is None and is_item and any(_heads_items(block, lines) for block in blocks):
        section = DEFAULT_SECTION
    titles = {
        at: lines[block.start].strip().strip("# ").casefold()
        for at, block in enumerate(blocks)
        if block.kind == "heading"
    }
    end = len(blocks)
    if section:
        wanted = section.casefold()
        found = [at for at, title in titles.items() if title == wanted]
        found = found or [at for at, title in titles.items() if title.startswith(wanted)]
        if not found:
            return appended(content, f"## {section}\n\n{text}")
        end = next((at for at in titles if at > found[-1]), end)
    elif titles and titles[max(titles)] == HYPOTHESES.casefold():
        end = max(*titles, 1)
    if not blocks:
        return appended(content, text)
    last = blocks[end - 1]
    if is_item and last.kind == "item":
        text = _next_mark(lines[last.start]) + text.removeprefix("- ")
    return after_line(name, content, last.end, text, gap=last.kind != "item")


def after_line(name: str, content: bytes, line: int, text: str, *, gap: bool) -> bytes:
    rest = "".join(read_lines(name, content)[line:]).encode()
    return appended(content[: len(content) - len(rest)], text, gap=gap) + rest


def appended(content: bytes, text: str, *, gap: bool = True) -> bytes:
    """With `gap`, after a blank line."""
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    if content.removeprefix("\ufeff".encode()):
        if not content.endswith((b"\n", b"\r")):
            content += ending
        if gap and not content.endswith(ending * 2):
            content += ending
    return content + f"{text}\n".encode().replace(b"\n", ending)


def _heads_items(block: Block, lines: list[str]) -> bool:
    leads_in = block.kind == "paragraph" and lines[block.end - 1].rstrip("*_ \r\n").endswith(":")
    return leads_in or block.level > 1


def _next_mark(item: str) -> str:
    """What starts the next item: this one's bullet, the next number, or in plain text nothing."""
    if number := re.match(r"\s*(\d{1,9})([.)])\s", item):
        return f"{int(number[1]) + 1}{number[2]} "
    bullet = re.match(r"\s*([-*+•]\s|・)", item)
    return bullet[1] if bullet else ""
