"""A commit's prompt and check. The prompt says what should hold, and never how."""

import re
import shlex
from pathlib import PurePosixPath

from evalkit.tasksets.history import Commit, added_lines

_LABEL = re.compile(r"^(\w+(\([^)]*\))?!?:|\[[^\]]*\])\s+|\s*\(?#\d+\)?")
# From these words on, a subject tends to say how.
_METHOD = re.compile(
    r"\s+(by|using|via|through|because|since|so)\s.*|\s*(:|;|,| - | -- )\s.*", re.I
)
_RECIPE = re.compile(
    r"^(use|replace|change|switch|swap|call|revert|set|wrap|cast|pass)\b|instead of|rather than",
    re.I,
)
_CODE_LIKE = re.compile(r"`([^`]+)`|([\w.]*(?:[a-z][A-Z]|_|\w\.\w|\d|(?=\())[\w.]*|[<>=!]=|[<>])")
_TEST_NAME = re.compile(
    r"""\b(?:def|fn|func) [tT]est_?(\w+)|#\[test\]\s*fn (?:test_)?(\w+)"""
    r"""|(?<![\w.:])(?:it|test)[( ]\s*["'`]([^"'`\n]+)["'`]"""
)
_DEFINED = re.compile(
    r"^[ \t]*(?:export |pub |async |default )*(?:def|class|function|func|fn|struct|type)\s+"
    r"(?:\([^)]*\)\s*)?([^\W_]\w*)(\([^()\n]*\))?",
    re.MULTILINE,
)
_MOST_LISTED = 15


def prompt_for(commit: Commit) -> str:
    """From the subject, less any part that quotes the fix, and the names of the new tests."""
    tests = added_lines(commit.test_diff)
    parts = [_goal(commit, tests) or f"Something is wrong or missing in {_area(commit)}."]
    names = [_sentence("".join(name)) for name in _TEST_NAME.findall(tests)]
    if names := list(dict.fromkeys(names))[:_MOST_LISTED]:
        parts.append("It will be tested for:\n" + "\n".join(f"- {name}" for name in names))
    if interface := _interface(commit, tests)[:_MOST_LISTED]:
        parts.append("The tests expect these new names:\n" + "\n".join(interface))
    parts.append("Change the code in this repository, and keep its existing tests passing.")
    return "\n\n".join(parts)


def _goal(commit: Commit, tests: str) -> str | None:
    goal = _METHOD.sub("", _LABEL.sub("", commit.subject)).strip(" .")
    fix = added_lines(commit.solution)
    # What the old code or the tests already say is no secret.
    known = tests + "\n".join(re.findall(r"^[-@ ].*", commit.solution, re.MULTILINE))
    quoted = ("".join(fragment) for fragment in _CODE_LIKE.findall(goal))
    if _RECIPE.search(goal) or any(part in fix and part not in known for part in quoted):
        return None
    return f"{goal[0].upper()}{goal[1:]}." if " " in goal else None


def _area(commit: Commit) -> str:
    return ", ".join(commit.code[:3])


def _sentence(name: str) -> str:
    return name if " " in name else re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def _interface(commit: Commit, tests: str) -> list[str]:
    """New definitions that the tests use. No one could guess their names."""
    used = set(re.findall(r"\w+", tests))
    removed = "\n".join(re.findall(r"^-(.*)", commit.solution, re.MULTILINE))
    old = set(_DEFINED.findall(removed))
    found = []
    for file_diff in re.split(r"^\+\+\+ b/", commit.solution, flags=re.MULTILINE)[1:]:
        file, _, body = file_diff.partition("\n")
        for name, parameters in _DEFINED.findall(added_lines(body)):
            if name in used and (name, parameters) not in old:
                found.append(f"- `{name}{parameters}` in {file.strip()}")
    return list(dict.fromkeys(found))


def check_for(commit: Commit, template: str | None, python: str) -> str | None:
    """A command that runs the commit's tests. `{tests}` in `template` stands for their files."""
    kinds = {PurePosixPath(name).suffix for name in commit.tests}
    names = list(commit.tests)
    if template is None:
        if ".py" in kinds:
            names = [name for name in names if name.endswith(".py")]
            template = f"PYTHONPATH=.:src {python} {{tests}}"
        elif ".go" in kinds:
            names = sorted({f"./{PurePosixPath(name).parent}" for name in names})
            template = "go test {tests}"
        elif ".rs" in kinds:
            template = "cargo test --offline"
        elif any(re.fullmatch(r"\.[cm]?[jt]sx?", kind) for kind in kinds):
            native = b"node:test" in commit.read(names[0])
            template = "node --test {tests}" if native else "CI=1 npm test -- {tests}"
        else:
            return None
    return template.replace("{tests}", shlex.join(names))
