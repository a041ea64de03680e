"""CPU time of the commands that read and change a home, on generated homes of growing size.

python -m benchmarks.homes [FURTHER_HOME ...]
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evalkit.homes.load import load_home

SIZES = (318, 1_000, 10_000)


def generate(folder: Path, size: int) -> Path:
    """Tagged lessons of 30 words, drawn by Zipf's law from 5,000."""
    rng = random.Random(size)
    vocabulary = ["".join(rng.choices("abcdefghiklmnoprstu", k=7)) for _ in range(5000)]
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    lines = ["# Lessons\n"]
    for number in range(size):
        if number % 25 == 0:
            lines.append(f"\n## Topic {number}\n\n")
        words = " ".join(rng.choices(vocabulary, weights, k=30))
        lines.append(f"- {words}. (Heard ×2 · calls · 2026-{number % 12 + 1:02} · provisional)\n")
    folder.mkdir()
    (folder / "lessons.md").write_text("".join(lines), encoding="utf-8")
    return folder


def seconds(folder: Path, *arguments: str) -> str:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = used()
    command = [sys.executable, "-m", "evalkit", *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return f"{arguments[0]} {used() - start:.2f} s"


def in_python(path: Path) -> str:
    start = time.process_time()
    home = load_home(path)
    loaded = time.process_time()
    for _ in range(50):
        home.render(list(home.by_id)[::2])
    each = (time.process_time() - loaded) / 50
    return (
        f"{len(home.lessons):>6} lessons: load {loaded - start:.2f} s, render {each * 1e3:.2f} ms"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            home = generate(Path(scratch, str(size)), size)
            add = ["add", "Zeppelins need permits.", "--incident", "x"]
            commands = [["lessons"], ["audit"], ["recall", "topic 25"], add, ["undo"]]
            print(in_python(home), *(seconds(home, *command) for command in commands), sep=", ")
        for given in map(Path, sys.argv[1:]):
            timed = (seconds(Path(scratch), x, str(given.resolve())) for x in ("lessons", "audit"))
            print(in_python(given), *timed, sep=", ")


if __name__ == "__main__":
    main()
