"""Hashes, timestamps, and writes that a crash cannot leave half done."""

import hashlib
import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path


def digest(*parts: object, length: int = 16) -> str:
    """A stable hash of JSON-like values, in which bytes stand for their own hash."""
    text = json.dumps(parts, sort_keys=True, default=lambda raw: hashlib.sha256(raw).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def now() -> str:
    """UTC, as the store's TIMESTAMP columns take it."""
    return datetime.now(UTC).isoformat(timespec="microseconds").removesuffix("+00:00")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, or the file that it links to, keeping its permissions."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
