"""JSON, JSON Lines, YAML and TOML, read so that `007`, `1.50` and `no` stay as they were typed."""

import gzip
import itertools
import json
import re
import tomllib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.errors import InputError
from evalkit.files import decoded

MAX_BYTES = 256 << 20
MAX_DEPTH = 64
_JSON_LITERAL = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_GAP = re.compile(r"[\s,:]*")


class Bare(str):
    """A number or boolean that was typed without quotes."""


class Record(dict[str, Any]):
    """A mapping that knows the line on which it starts."""

    line: int | None = None


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(getattr(error, "strerror", None) or str(error), path) from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"holds more than {MAX_BYTES >> 20} MiB of text", path)
    return decoded(raw, path).replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: Path) -> Any:
    text, kind = read_text(path), format_of(path)
    if kind in (".yaml", ".yml"):
        return _yaml(text, path)
    if kind == ".toml":
        try:
            return tomllib.loads(text, parse_float=Bare)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid TOML: {error}", path) from None
    values = _json_values(text, path)
    return values[0] if len(values) == 1 else values


def as_json(value: Any) -> Any:
    """`value` with its bare numbers and booleans as JSON's own."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return json.loads(value) if isinstance(value, Bare) else value


def _record(pairs: list[tuple[str, Any]]) -> Record:
    record = Record(pairs)
    if len(record) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        twice = next(key for key, other in itertools.pairwise(keys) if key == other)
        raise ValueError(f"the key {twice!r} appears twice")
    return record


_decode = json.JSONDecoder(
    object_pairs_hook=_record, parse_float=Bare, parse_int=Bare, parse_constant=lambda _: None
).raw_decode


def _json_values(text: str, path: Path) -> list[Any]:
    """One value for JSON and many for JSON Lines, whatever the file is called."""
    values: list[Any] = []
    line, counted, start = 1, 0, _skip(text, 0)
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            # A line that lacks its closing brace is noticed only on the next.
            place = line if format_of(path) != ".json" else error.lineno
            raise InputError(f"not valid JSON: {error.msg}", path, place) from None
        except ValueError as error:
            raise InputError(str(error), path, line) from None
        except RecursionError:
            raise InputError("is nested too deeply", path, line) from None
        if isinstance(value, Record):
            value.line = line
        values.append(value)
        start = _skip(text, end)
    if len(values) == 1 and isinstance(values[0], list | dict):
        _number_items(values[0], text, counted)
    return values


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _starts(text: str, opening: int) -> Iterator[int]:
    """Where each item of the array, or each key and value of the object, begins."""
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        yield position
        position = _skip(text, _decode(text, position)[1])


def _number_items(document: list[Any] | dict[str, Any], text: str, opening: int) -> None:
    arrays: Any = [(document, opening)]
    if isinstance(document, dict):
        arrays = zip(document.values(), list(_starts(text, opening))[1::2], strict=True)
    line, counted = 1, 0
    for items, start in arrays:
        if isinstance(items, list):
            for item, position in zip(items, _starts(text, start), strict=True):
                line, counted = line + text.count("\n", counted, position), position
                if isinstance(item, Record):
                    item.line = line


def _yaml(text: str, path: Path) -> Any:
    """Built from the parser's events: its own loaders retype text and recurse without limit."""
    import yaml

    anchors: dict[str, tuple[Any, int]] = {}
    stack: list[tuple[list[Any], Any, int]] = [([], None, 0)]  # items, opening event, size then
    size = line = 0
    event: Any
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            line, before = event.start_mark.line + 1, size
            value: Any
            if isinstance(event, yaml.ScalarEvent):
                value, size = event.value, size + len(event.value) + 8
                if not event.style and value in ("", "~", "null"):
                    value = None
                elif not event.style and _JSON_LITERAL.fullmatch(value):
                    value = Bare(value)
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(([], event, size))
                if len(stack) > MAX_DEPTH:
                    raise ValueError(f"is nested more than {MAX_DEPTH} deep")
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                value, event, before = stack.pop()
                line, size = event.start_mark.line + 1, size + 8
                if isinstance(event, yaml.MappingStartEvent):
                    value = _yaml_mapping(value, line)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError(f"*{event.anchor} names no anchor; quote it if it is text")
                value, grown = anchors[event.anchor]
                if (size := size + grown) > MAX_BYTES // 4:
                    raise ValueError(f"its aliases expand to more than {MAX_BYTES >> 22} MiB")
            else:
                continue
            if event.anchor:
                anchors[event.anchor] = value, size - before
            stack[-1][0].append(value)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        raise InputError(f"not valid YAML: {error.problem}", path, line) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(str(error).partition("\n")[0], path, line) from None
    documents = [document for document in stack[0][0] if document is not None]
    return documents[0] if len(documents) == 1 else documents


def _yaml_mapping(items: list[Any], line: int) -> Record:
    if not all(isinstance(key, str) for key in items[::2]):
        raise ValueError("a key is not text; quote a value that starts with {")
    record = _record(list(zip(items[::2], items[1::2], strict=True)))
    record.line = line
    if merged := record.pop("<<", None):
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise ValueError("<< takes a mapping")
            record.update(base | record)
    return record
