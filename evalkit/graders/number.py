"""The `number` grader: which of a reply's numbers is its answer, and whether that is close."""

import re
from decimal import Decimal
from fractions import Fraction

from evalkit.graders.plain import fold, without_list_numbers

_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%-])-[$€£]?)?(?<![0-9])"
    r"(?P<size>(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
    r"(?P<power>e[-+]?[0-9]{1,3}\b)?(?:/(?P<under>[1-9][0-9]{0,17})\b)?"
)
_SPELLINGS = (
    (re.compile(r"\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}"), r"\1/\2"),
    (re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f])(?=\d{3})"), ","),
    (re.compile(r"\\(?=\$)|[²³]|(?<=[a-z}])\^\{?[23]\}?"), ""),  # as in cm^2
)
_ANSWER_MARK = re.compile(
    r"^#### ?(?=[-$]*[0-9.,]*[0-9]\.?$)|#### ?(?=[-$]*[0-9.,]+\Z)|\\boxed\{|<answer>"
    r"|\banswer[* ]{0,3}(?:is\b(?! not\b)|:)|\bfinal answer\**$",
    re.MULTILINE,
)
_BEFORE_WORKING = ("find the ", "get the ", "calculate the ", "here's the ", "here is the ")
_END_OF_SUM = re.compile(r"[-+*/x×() .,$\d]{0,80}=")
_LABEL_OR_WORKING = re.compile(r"^.*(?:=|:\*\*|\*\*:)")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_ASIDE = re.compile(r"(?<!\\)\([^()]*\)|(?<=\s)\[\d+\]|\b[a-z]+\d+\b")  # or a name such as CO2
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


def parse_number(text: str) -> Fraction | None:
    """The value of text that is one number, perhaps with a currency or per cent sign."""
    match = _NUMBER.fullmatch(fold(text).strip("$€£%+ "))
    return _value(match) if match else None


def final_number(output: str) -> Fraction | None:
    """The number that is marked as the answer, or else the last, bold ones first."""
    text = without_list_numbers(output[-20_000:])
    for spelling, plain in _SPELLINGS:
        text = spelling.sub(plain, text)
    text = "\n".join(filter(None, map(fold, text.splitlines())))
    if marked := _marked(text):
        return _value(marked)
    if line := next(filter(_NUMBER.search, reversed(text.split("\n"))), None):
        bold = " ".join(_BOLD.findall(_LABEL_OR_WORKING.sub("", line)))
        for part in (bold, _ASIDE.sub(" ", line), line):
            if numbers := list(_NUMBER.finditer(part)):
                return _value(numbers[-1])
    spelt = {word for word in re.findall(r"[\w-]+", text) if word in _WORDS}
    is_larger = re.search("hundred|thousand|illion|dozen", text)
    return Fraction(_WORDS.index(min(spelt))) if len(spelt) == 1 and not is_larger else None


def _marked(text: str) -> re.Match[str] | None:
    marks = list(_ANSWER_MARK.finditer(text))
    if not marks or text.endswith(_BEFORE_WORKING, 0, marks[-1].start()):
        return None
    match = _NUMBER.search(text, marks[-1].end())
    # In "the answer is 9 * 2 = 18", the answer is the end of the sum.
    while match and (sum_ := _END_OF_SUM.match(text, match.end())):
        match = _NUMBER.search(text, sum_.end())
    return match


def _value(match: re.Match[str]) -> Fraction:
    size = Fraction(Decimal(match["size"].replace(",", "") + (match["power"] or "")))
    return (-size if match["sign"] else size) / int(match["under"] or 1)


def close(found: Fraction, expected: Fraction, tolerance: str) -> bool:
    """`tolerance` is empty, absolute as in 0.01, or relative as in 1%."""
    allowed = parse_number(tolerance) or Fraction(0)
    if tolerance.endswith("%"):
        allowed *= abs(expected) / 100
    return abs(found - expected) <= allowed
