"""The graders that need nothing but the reply: includes, exact, number and json."""

import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

# Scripts whose words are not set apart by spaces, or take particles without one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2212", "''\"\"--")
_JOINED_BEFORE = re.compile(r"(?:\d[.,]|(?<![\w.-])-|(?<![\w.])\.)$")
_JOINED_AFTER = re.compile(r"\.0*[1-9]|,\d{3}(?!\d)")
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%-])-[$€£]?)?(?<![0-9])"
    r"(?P<size>(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
    r"(?P<power>e[-+]?[0-9]{1,3}\b)?(?:/(?P<under>[1-9][0-9]{0,17})\b)?"
)
_ANSWER_MARK = re.compile(r"####(?= ?[-$]*[0-9.,]+ ?$)|\\boxed\{|\banswer[* ]{0,3}(?:is\b|:)")
_FRACTION = re.compile(r"\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}")
_JSON_START = re.compile(r"[\[{]")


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


def parse_number(text: str) -> Fraction | None:
    """The value of text that is one number, perhaps with a currency or per cent sign."""
    match = _NUMBER.fullmatch(fold(text).strip("$€£%+ "))
    return _value(match) if match else None


def final_number(output: str) -> Fraction | None:
    """The number after the last "answer is", `####` or `\\boxed`, or else the last one."""
    text = _FRACTION.sub(r"\1/\2", fold(output[-20_000:]).replace("{,}", ","))
    marks = list(_ANSWER_MARK.finditer(text))
    match = _NUMBER.search(text, marks[-1].end()) if marks else None
    # In "the answer is 9 * 2 = 18", the answer is the end of the sum.
    while match and (sum_ := re.match(r"[-+*/x×() .,$\d]{0,80}=", text[match.end() :])):
        match = _NUMBER.search(text, match.end() + sum_.end())
    numbers = [match] if match else list(_NUMBER.finditer(text))
    return _value(numbers[-1]) if numbers else None


def _value(match: re.Match[str]) -> Fraction:
    size = Fraction(Decimal(match["size"].replace(",", "") + (match["power"] or "")))
    return (-size if match["sign"] else size) / int(match["under"] or 1)


def close(found: Fraction, expected: Fraction, tolerance: str) -> bool:
    """`tolerance` is empty, absolute as in 0.01, or relative as in 1%."""
    allowed = parse_number(tolerance) or Fraction(0)
    if tolerance.endswith("%"):
        allowed *= abs(expected) / 100
    return abs(found - expected) <= allowed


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
