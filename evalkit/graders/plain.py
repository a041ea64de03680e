"""The graders that need nothing but the reply: includes, exact and json."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

# Scripts whose words are not set apart by spaces, or take particles without one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---")
_JOINED_BEFORE = re.compile(r"(?:\d[.,]|(?<![\w.-])-|(?<![\w.])\.)$")
_JOINED_AFTER = re.compile(r"\.0*[1-9]|,\d{3}(?!\d)")
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_MARKUP = re.compile(r"\*\*|`|(?<![\w*])\*(?=\w)|(?<=\w)\*(?![\w*])|\\(?=[^\w\s]|_)|(?<=\d) (?=%)")
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_LIST_NUMBER = re.compile(r"^[ #*]{0,8}\d{1,2}[.)]\** +(?=\S)", re.MULTILINE)
_FENCED = re.compile(r"^ *```(?:json)? *\n(.*?)^ *```", re.MULTILINE | re.DOTALL | re.IGNORECASE)
_JSON_START = re.compile(r"[\[{]")


def without_thinking(output: str) -> str:
    """Some servers leave a model's reasoning in its reply, where it tries out wrong answers."""
    return _THINKING.sub("", output)


def without_list_numbers(output: str) -> str:
    text, items = _LIST_NUMBER.subn("", output)
    return text if items > 1 else output


def said(output: str, phrases: Sequence[str]) -> str | None:
    """The first of `phrases` that a reader would find in `output`, whatever its Markdown."""
    for phrase in phrases:
        text = fold(without_list_numbers(output) if phrase.isdigit() else output)
        if includes(text, phrase) or includes(_bare(_MARKUP.sub("", text)), _bare(phrase)):
            return phrase
    return None


def _bare(text: str) -> str:
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


def fold(text: str) -> str:
    """`text` in one letter case, with plain quotes and single spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.casefold().split())


def includes(folded: str, phrase: str) -> bool:
    """Whether `phrase` is in the folded text as whole words: 4 is not in 14, 4.5 or -4."""
    phrase = fold(phrase)
    start = folded.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        before, after = folded[max(0, start - 2) : start], folded[end : end + 2]
        if not (
            _continues(phrase[0], before[::-1])
            or _continues(phrase[-1], after)
            or (phrase[0].isdigit() and _JOINED_BEFORE.search(before))
            or (len(phrase) == 1 and phrase.isalpha() and after.startswith(("++", "#")))
            or (phrase[-1].isdigit() and _JOINED_AFTER.match(folded, end))
        ):
            return True
        start = folded.find(phrase, start + 1)
    return False


def _continues(edge: str, beyond: str) -> bool:
    """Whether a word runs on past `edge`. An underscore joins names, but _this_ is emphasis."""
    return _in_word(edge) and _in_word(beyond.removeprefix("_")[:1])


def _in_word(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    return unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character)


def exact(output: str, expected: str) -> bool:
    return output.replace("\r\n", "\n").strip() == expected.strip()


def json_matches(output: str, expected: Sequence[Any]) -> bool:
    """Whether the reply's JSON is one of `expected`, or is there at all if none is given.

    A code block comes before prose, in which `[1]` may be a footnote and `[ ]` a checkbox.
    """
    for text in (*_FENCED.findall(output)[::-1][:20], output):
        values = list(json_values(text))
        if not any(isinstance(wanted, list) for wanted in expected) and text.lstrip()[:1] != "[":
            values = [v for v in values if not isinstance(v, list) or dict in map(type, v)]
        if values:
            return not expected or any(same_json(values[-1], wanted) for wanted in expected)
    return False


def json_values(output: str) -> Iterator[Any]:
    """The reply as JSON or, failing that, each outermost object or array in it."""
    try:
        yield json.loads(output)
        return
    except (ValueError, RecursionError):
        position = 0
    for _ in range(200):  # each failed attempt can read to the end of the reply
        start = _JSON_START.search(output, position)
        if not start:
            return
        try:
            value, position = json.JSONDecoder().raw_decode(output, start.start())
            yield value
        except json.JSONDecodeError as error:
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):
            return


def same_json(left: Any, right: Any) -> bool:
    """Equality in which key order is free and 1 is 1.0, but true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_json(left[k], right[k]) for k in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)
