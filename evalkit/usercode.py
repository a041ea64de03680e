"""The source of a user's agent or grader, found without running it."""

import ast
import sys
from pathlib import Path


def module_file(module: str, *folders: Path) -> Path | None:
    for folder in folders:
        base = folder.joinpath(*module.split("."))
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if path.is_file():
                return path
    return None


def target_file(target: str, root: Path) -> Path | None:
    return module_file(target.partition(":")[0], root, *map(Path, filter(None, sys.path)))


def sources(target: str, root: Path) -> list[bytes]:
    return [path.read_bytes().replace(b"\r\n", b"\n") for path in source_files(target, root)]


def source_files(target: str, root: Path) -> list[Path]:
    """The target's module, and each module of the project that it imports, however indirectly."""
    first = target_file(target, root)
    paths = [first] if first else []
    for path in paths:
        try:
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (SyntaxError, ValueError):
            continue
        for node in nodes:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            names, folder = [alias.name for alias in node.names], root
            if isinstance(node, ast.ImportFrom):
                if node.module:
                    names = [node.module, *(f"{node.module}.{name}" for name in names)]
                folder = path.parents[node.level - 1] if node.level else root
            for name in names:
                if (found := module_file(name, folder)) and found not in paths:
                    paths.append(found)
    return paths
