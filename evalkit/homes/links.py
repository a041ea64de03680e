"""The files that a memory file imports or links to."""

import posixpath
import re
from urllib.parse import unquote

from evalkit.homes.kinds import folder_of

_FENCE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_CODE = re.compile(r"`[^`\n]*`")
_IMPORT = re.compile(r"(?<!\S)@([\w.~/-]*\w)")
LINK = re.compile(
    r"(?:\[[^\[\]]{0,300})?\]\(<?(?![a-z]+:)(?P<path>[^()#<>\n]{1,300}?\.md)(?:#[^()\s]{0,300})?>?\)"
    r"|\[\[(?P<page>[\w -]+)\]\]"
)


def imports(name: str, text: str) -> list[str]:
    """The targets of `@path`, relative to the home. Code is not searched."""
    prose = _CODE.sub("", without_fences(text))
    return [_beside(name, target) for target in _IMPORT.findall(prose)]


def without_fences(text: str) -> str:
    return _FENCE.sub("", text)


def links(name: str, text: str) -> list[str]:
    return [target_of(name, link) for link in LINK.finditer(text)]


def target_of(name: str, link: re.Match[str]) -> str:
    return _beside(name, unquote(link["path"]) if link["path"] else f"{link['page']}.md")


def leaves_home(target: str) -> bool:
    return target.startswith(("../", "/", "~")) or target == ".."


def _beside(name: str, target: str) -> str:
    absolute = target.startswith(("/", "~"))
    return target if absolute else posixpath.normpath(folder_of(name) + target)
