"""Measure whether an agent's memory pays for itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.agents.protocol import Outage, Request
    from evalkit.errors import EvalkitError
    from evalkit.project import Project

__all__ = ["EvalkitError", "Outage", "Project", "Request"]
__version__ = "0.1.0"
_HOMES = {
    "EvalkitError": "errors",
    "Outage": "agents.protocol",
    "Project": "project",
    "Request": "agents.protocol",
}


def __getattr__(name: str) -> Any:
    # Imported late, so that the command line starts quickly.
    if name not in _HOMES:
        raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
    return getattr(import_module(f"evalkit.{_HOMES[name]}"), name)
