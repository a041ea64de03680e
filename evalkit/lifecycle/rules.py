"""The `[rules]` table of evalkit.toml, which audit, add, prune and nightly share."""

from pathlib import Path

from msgspec import Struct, structs

from evalkit.homes.memory import Lesson
from evalkit.homes.settings import matches

_GTM_CAPS = {"icp.md": 50, "positioning.md": 50, "voice.md": 50, "proof.md": 100}


class Client(Struct, frozen=True, forbid_unknown_fields=True):
    home: str | None = None  # relative to evalkit.toml
    names: tuple[str, ...] = ()  # its other names, products and people

    def place(self, root: Path) -> Path | None:
        return (root / Path(self.home).expanduser()).resolve() if self.home else None


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    provisional_months: int = 6
    unused_months: int = 6
    reported_months: int = 18
    play_review_months: int = 6
    caps: dict[str, int] = {}  # active lessons, by file; 0 lifts a cap
    clients: dict[str, Client] = {}

    def __post_init__(self) -> None:
        months = [value for name, value in structs.asdict(self).items() if name.endswith("_months")]
        if min(months) < 1 or min(self.caps.values(), default=0) < 0:
            raise ValueError("months must be at least 1, and caps at least 0")

    def client_at(self, root: Path, home: Path) -> str | None:
        """The client whose home this is. `root` is the project's folder."""
        owners = (name for name, c in self.clients.items() if c.place(root) == home.resolve())
        return next(owners, None)

    def cap(self, lesson: Lesson) -> int | None:
        """That of the lesson's file, under any of its names."""
        names = [name.lower() for name in (lesson.file, *lesson.mirrors)]
        caps = [*_GTM_CAPS.items(), *self.caps.items()]
        found = [cap for pattern, cap in caps if any(matches(x, [pattern.lower()]) for x in names)]
        return (found[-1] or None) if found else None
