"""Lend a coding CLI's stored login to a trial, and nothing else of the user's settings."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit.files import write_atomically
from evalkit.sandbox.folders import make_room

_TOKEN = re.compile(r'"\w*(?:token|key|access|refresh)"\s*:\s*"([^"]{12,})"', re.IGNORECASE)


@contextmanager
def lend_login(files: Mapping[str, Path], home: Path) -> Iterator[None]:
    """Link the files into `home`. A copy would go stale, since a refresh token works only once."""
    links = {make_room(home, name): real for name, real in files.items() if real.exists()}
    for link, real in links.items():
        link.symlink_to(real)
    try:
        yield
    finally:
        for link, real in links.items():
            # A CLI that saves by renaming has replaced the link with the renewed login.
            if link.resolve() == link and link.is_file() and link.stat().st_size < 2**20:
                with suppress(ValueError, AttributeError, OSError):
                    renewed = link.read_bytes()
                    if json.loads(renewed).keys() >= json.loads(real.read_bytes()).keys():
                        write_atomically(real, renewed)


def tokens_in(files: Iterable[Path]) -> list[str]:
    texts = (path.read_text(errors="replace") for path in files if path.is_file())
    return [token for text in texts for token in _TOKEN.findall(text)]


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)
