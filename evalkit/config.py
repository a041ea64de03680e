"""evalkit.toml."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evalkit.agents.settings import AgentSettings, Price
from evalkit.errors import InputError
from evalkit.homes.settings import HomeSettings
from evalkit.lifecycle.rules import Rules
from evalkit.sandbox.settings import SandboxSettings


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    home: str = "."
    set: str | None = None
    value_per_success: float = Field(1.0, gt=0)
    margin: float = Field(0.05, gt=0, lt=1)
    concurrency: int = Field(8, ge=1, le=4096)
    top_k: int | None = Field(None, ge=1)
    max_memory_tokens: int | None = Field(None, ge=1)
    scheduler: str | None = None
    cluster_files: tuple[str, ...] = ()
    agent: AgentSettings | None = None
    price: Price | None = None
    judge: AgentSettings | None = None
    judge_price: Price | None = None
    lessons: HomeSettings = HomeSettings()
    rules: Rules = Rules()
    sandbox: SandboxSettings = SandboxSettings()


def parse_config(content: bytes, path: Path, overrides: dict[str, Any]) -> Config:
    try:
        text = content.decode("utf-8-sig")
        return Config.model_validate(tomllib.loads(text) | overrides)
    except ValidationError as error:
        problem = error.errors()[0]
        keys = [key for key in problem["loc"] if isinstance(key, str)]
        raise InputError(_explain(keys, problem), path, _line_of(keys, text)) from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as UTF-8", path) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        raise InputError(f"not valid TOML: {error}", path, int(line[1]) if line else None) from None


def _explain(keys: list[str], problem: Any) -> str:
    """Never quotes the value, which could be a key pasted in the wrong place."""
    name = ".".join(keys)
    if problem["type"] == "tuple_type":
        return f'{name}: write it as a list, such as ["one", "two"]'
    if name == "budget":
        return "a budget is given to each command, as --budget DOLLARS"
    if problem["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{name}: {problem['msg'].removeprefix('Value error, ')}"
    schema = Config.model_json_schema()
    tables = {"": schema} | {
        table: definition
        for table, field in schema["properties"].items()
        for title, definition in schema["$defs"].items()
        if f"/{title}'" in str(field)
    }
    known = {key: table for table in reversed(tables) for key in tables[table]["properties"]}
    known |= dict.fromkeys(tables.get(keys[0], schema)["properties"], ".".join(keys[:-1]))
    for key in difflib.get_close_matches(keys[-1].lower(), known, 1):
        place = f"under [{known[key]}]" if known[key] else "above the first table"
        return f"unknown setting {name}. Did you mean `{key}`, {place}?"
    return f"unknown setting {name}"


def _line_of(keys: list[str], text: str) -> int | None:
    line, position = None, 0
    for key in keys:
        pattern = re.compile(rf"^[ \t]*\[?{re.escape(key)}[ \t]*[\]=.]", re.M)
        if match := pattern.search(text, position):
            position = match.start()
            line = text.count("\n", 0, position) + 1
    return line
