"""The `number` grader: which of a reply's numbers is its answer, and whether that is close."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from evalkit.graders.numerals import AFTER_COLON, DATE, in_digits
from evalkit.graders.phrases import fold, without_list_numbers

_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%-])-[$€£]?)?(?<![0-9])"
    r"(?:(?P<whole>[0-9]{1,9}) (?=[0-9]{1,2}/[1-9][0-9]?\b))?"  # as in 2 1/2
    r"(?P<size>[0-9]+(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
    r"(?P<power>e[-+]?[0-9]{1,3}\b)?(?:/(?P<under>[1-9][0-9]{0,17})\b)?(?P<percent>%)?"
)
_TYPESET = (
    (re.compile(r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])"), " "),
    (re.compile(r"\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}"), r"\1/\2"),
    (re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d{3})"), ","),
    (re.compile(r"(?<=\d) ?(?:[x×*]|\\times|\\cdot) ?10\^\{?(-?[0-9]{1,3})\}?"), r"e\1"),
    (re.compile(r"\\(?=\$)|[²³]|(?<=[a-z}])\^\{?[23]\}?"), ""),  # as in cm^2
)
_ON_THE_HOUR = re.compile(r"(?<![\d:])(\d\d?):00(?![\d:])")
_NO_QUANTITY = re.compile(rf"(?<![\d.])(?:{DATE}|\d+(?:\.\d+){{2,}}|\d+(?:{AFTER_COLON})+)")
_ANSWER_MARK = re.compile(
    r"^#### ?(?=[-$]*[0-9.,]*[0-9]\.?$)|#### ?(?=[-$]*[0-9.,]+\Z)|\\boxed\{|<answer>"
    r"|\banswer[* ]{0,3}(?:is\b(?! not\b)|:)|\bfinal answer\**$",
    re.MULTILINE,
)
_BEFORE_WORKING = ("find the ", "get the ", "calculate the ", "here's the ", "here is the ")
_END_OF_SUM = re.compile(r"[-+*/x×() .,$%\d]{0,80}=")
_LABEL_OR_WORKING = re.compile(r"^.*(?:=|:\*\*|\*\*:)")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_BOLD_NUMBER = re.compile(r"(?<= )\*\*-?[$€£]?\d")
_SENTENCE_END = re.compile(r"[(;\n]|[.!?]\s|\bnot\b")
_ASIDE = re.compile(r"(?<!\\)\([^()]*\)|(?<=\s)\[\d+\]|\b[a-z]+\d+\b")  # or a name such as CO2
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_LARGER = re.compile(r"hundred|thousand|illion|dozen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty")
_PRONOUN = re.compile(r"\b(?:no|which|this|that|the|any|each|every|other|another) one\b")


class Number(NamedTuple):
    value: Fraction  # 50 for 50%
    is_percent: bool = False


def parse_number(text: str) -> Number | None:
    """Text that is one number, perhaps with a currency sign."""
    match = _NUMBER.fullmatch(_plain(text).strip("$€£+ "))
    return _number(match) if match else None


def final_number(output: str) -> Number | None:
    """The number that is marked as the answer, or else the last, bold ones first.

    A time, date, version or ratio is no number.
    """
    text = _plain(without_list_numbers(output[-20_000:]))
    text = _NO_QUANTITY.sub(" ", _ON_THE_HOUR.sub(r"\1", text))
    match = _marked(text) or _last(text)
    return _number(match) if match else _in_words(text)


def is_close(found: Number, expected: Number, tolerance: Number | None) -> bool:
    """Where only one side has a per cent sign, 50% is both 50 and 0.5."""
    allowed = tolerance.value if tolerance else Fraction(0)
    if tolerance and tolerance.is_percent:
        allowed *= abs(expected.value) / 100
    readings = [found.value]
    if found.is_percent and not expected.is_percent and 0 < abs(expected.value) <= 1:
        readings.append(found.value / 100)
    if expected.is_percent and not found.is_percent and abs(found.value) <= 1:
        readings.append(found.value * 100)
    return any(abs(reading - expected.value) <= allowed for reading in readings)


def _plain(text: str) -> str:
    """Folded lines, in which each number is in digits."""
    for typeset, plain in _TYPESET:
        text = typeset.sub(plain, text)
    lines = filter(None, map(fold, in_digits(text).splitlines()))
    return "\n".join(lines).replace("\N{FRACTION SLASH}", "/")


def _marked(text: str) -> re.Match[str] | None:
    marks = list(_ANSWER_MARK.finditer(text))
    if not marks or text.endswith(_BEFORE_WORKING, 0, marks[-1].start()):
        return None
    match = _NUMBER.search(text, marks[-1].end())
    if match and any(map(str.isalpha, text[marks[-1].end() : match.start()])):
        # A sentence, in which the first number may be a given: "After 3 days she has **18**".
        end = _SENTENCE_END.search(text, match.end())
        bold = _BOLD_NUMBER.search(text, marks[-1].end(), end.start() if end else len(text))
        match = _NUMBER.search(text, bold.start()) if bold else match
    # In "the answer is 9 * 2 = 18", the answer is the end of the sum.
    while match and (sum_ := _END_OF_SUM.match(text, match.end())):
        match = _NUMBER.search(text, sum_.end())
    return match


def _last(text: str) -> re.Match[str] | None:
    line = next(filter(_NUMBER.search, reversed(text.split("\n"))), "")
    bold = ", ".join(_BOLD.findall(_LABEL_OR_WORKING.sub("", line)))
    for part in (bold, _ASIDE.sub(" ", line), line):
        if numbers := list(_NUMBER.finditer(part)):
            return numbers[-1]
    return None


def _in_words(text: str) -> Number | None:
    spelt = {word for word in re.findall(r"[\w-]+", _PRONOUN.sub("", text)) if word in _WORDS}
    if len(spelt) != 1 or _LARGER.search(text):
        return None
    return Number(Fraction(_WORDS.index(spelt.pop())))


def _number(match: re.Match[str]) -> Number:
    size = Fraction(Decimal(match["size"] + (match["power"] or ""))) / int(match["under"] or 1)
    size += int(match["whole"] or 0)
    return Number(-size if match["sign"] else size, bool(match["percent"]))
