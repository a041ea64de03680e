"""What a cell says of success or cost. None is missing data, and nonsense raises ValueError."""

import math
import re

_SCORES = {
    **dict.fromkeys(("true", "t", "yes", "y", "pass", "passed", "success", "correct", "c"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "fail", "failed", "failure", "incorrect", "i"), 0.0),
    **dict.fromkeys(("timeout", "timed out"), 0.0),
    "p": 1.0,
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "error")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def success_in(text: str, *, as_inspect: bool) -> float | None:
    """P is a pass beside F, but partial credit beside Inspect's C and I."""
    word = text.casefold()
    if word == "p" and as_inspect:
        return 0.5
    if word in _BLANKS or word in _SCORES:
        return _SCORES.get(word)
    score = _number(word.removesuffix("%")) / (100 if word.endswith("%") else 1)
    if not 0 <= score <= 1:
        raise ValueError(f"success is {text!r}; use 1 or 0, true or false, or a score from 0 to 1")
    return score


def cost_in(text: str) -> float | None:
    if text.casefold() in _BLANKS:
        return None
    amount = text.casefold().removesuffix("usd").removeprefix("us").strip("$ ")
    if _THOUSANDS.fullmatch(amount):
        if "." not in amount:
            raise ValueError(f"the comma in the cost {text!r} could mark decimals or thousands")
        amount = amount.replace(",", "")
    if not 0 <= (cost := _number(amount)) < 1e12:
        raise ValueError(f"cost is {text!r}; use dollars, zero or more, or leave it empty")
    return cost


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
