"""Import the user's agent as it is on disk, though a notebook outlives edits to it."""

import importlib.util
import inspect
import sys
from itertools import accumulate
from pathlib import Path
from types import ModuleType

from evalkit.usercode import import_folders, source_files

_versions: dict[str, str] = {}  # by target, as this process last imported it


def import_current(target: str, root: Path, version: str) -> ModuleType:
    folders, paths = import_folders(root), source_files(target, root)
    sys.path[:] = [str(root), *(entry for entry in sys.path if entry != str(root))]
    for folder in folders[1:]:
        if any(path.is_relative_to(folder) for path in paths):
            _before_installed(str(folder))
    modules = [item for item in list(sys.modules.items()) if inspect.ismodule(item[1])]
    files = {name: vars(module).get("__file__") for name, module in modules if name != "__main__"}
    own = set(map(str, paths))
    loaded = {name: Path(file) for name, file in files.items() if file and file in own}
    known = _versions.get(target)
    if known != version if known else any(map(_may_be_edited, loaded.values())):
        for name in loaded:
            _forget(name)
    _versions[target] = version
    paths = [path for path in paths if path.is_relative_to(root)]
    for path in paths:
        folder = max(filter(path.is_relative_to, folders))
        name = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
        if files.get(name, str(path)) != str(path) and name not in sys.stdlib_module_names:
            _forget(name)  # another project's
    # Bytecode is trusted by size and whole seconds, so it can miss a quick edit. Any that was left
    # behind would also mislead `_may_be_edited` in a notebook that is open.
    _drop_bytecode(paths)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(target.partition(":")[0])
    finally:
        _drop_bytecode(paths)


def _before_installed(folder: str) -> None:
    """As an editable install would be: after the standard library, which it must not hide."""
    others = [entry for entry in sys.path if entry != folder]
    at = next((at for at, entry in enumerate(others) if entry.endswith("-packages")), len(others))
    sys.path[:] = [*others[:at], folder, *others[at:]]


def _forget(module: str) -> None:
    """With the packages above it, which hold on to it."""
    for name in accumulate(module.split("."), "{}.{}".format):
        sys.modules.pop(name, None)


def _may_be_edited(path: Path) -> bool:
    """Since the user imported it, which is when its bytecode was written."""
    import psutil

    bytecode, started = _bytecode(path), psutil.Process().create_time() - 1
    imported = max(started, bytecode.stat().st_mtime if bytecode.exists() else 0)
    return path.stat().st_mtime >= imported


def _bytecode(path: Path) -> Path:
    return Path(importlib.util.cache_from_source(str(path)))


def _drop_bytecode(paths: list[Path]) -> None:
    for path in paths:
        _bytecode(path).unlink(missing_ok=True)
