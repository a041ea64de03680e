"""How people write numbers: where one starts and ends, and its spelling in plain digits."""

import re
from decimal import Decimal

_POWERS = {
    "hundred": 2,
    **dict.fromkeys(("thousand", "k"), 3),
    **dict.fromkeys(("million", "mn", "m"), 6),
    **dict.fromkeys(("billion", "bn", "b"), 9),
    **dict.fromkeys(("trillion", "tn"), 12),
}
_SCALE = r"(?ai:(?:[ \xa0](?:hundred|thousand|million|billion|trillion)){1,3}|[ \xa0]?[bmt]n)\b"
_MINUS_WORD = r"(?i:\bnegative |(?:^|(?<=\bis )|(?<=\bwas )|(?<=[:=] ))minus )(?=[$€£]?\d)"
_GROUPED = (
    r"[1-9]\d{0,2}(?:(?:[,'’\xa0\u2009\u202f]\d{3})+"
    r"|(?:,\d\d){1,3},\d{3}"  # as in India
    r"|(?:\.\d{3})+(?=,\d)"
    r"|(?: \d{3}){2,}| 0\d\d)(?!\d)"  # "3 100-watt bulbs" holds two numbers
)
_DECIMAL_COMMA = r"(?:,\d\d?|(?<=\b0)(?<![(\[{]0),\d+)(?![,.]?\d)"
DATE = r"\d{1,4}(?P<between>[-/.])\d\d?(?P=between)\d{1,4}(?!\.?\d)"
AFTER_COLON = r":\d{1,3}(?!\d)"  # in a time or ratio; a longer number is more often a port
_ADDRESS = r"\d+(?:\.\d+){3,}"  # whose port stands apart

_NUMERAL = re.compile(
    rf"(?:(?<![\w.%)-])-[$€£]?|{_MINUS_WORD}[$€£]?)?"
    rf"(?:(?P<date>{DATE})|{_ADDRESS}|(?<!\d,)(?:{_GROUPED}|\d+){_DECIMAL_COMMA}"
    rf"|(?:{_GROUPED}|\d+|(?<![\w.])\.\d+)(?:[./^]\d+|{AFTER_COLON})*)(?:{_SCALE})?"
)
_ADDS_NOTHING = re.compile(r"(?:\.0+|:00)*")
_YEAR = re.compile(r"(?:19|20)\d\d")
_REACH = 40  # characters on each side of a match in which to look for the rest of a numeral

_WITH_SEPARATORS = re.compile(rf"(?<![\d.,]){_GROUPED}(?!,\d+,)")
_WITH_DECIMAL_COMMA = re.compile(rf"(?<![\d.,])\d+{_DECIMAL_COMMA}")
# A small m or b is a scale only after a currency sign: 2m is a length.
_SCALED = re.compile(
    rf"(?<![\w.,])(?P<money>(?<=[$€£]))?(?P<size>[0-9]{{1,30}}(?:\.[0-9]{{1,30}})?)(?P<bold>\**)"
    rf"(?P<scale>{_SCALE}|(?(money)(?ai:[kmb])|[kKMB])\b)"
)
_PER_CENT = re.compile(r"(?<=\d)[ \xa0]?(?:\\?%|(?i:per ?cent)\b)")


def cuts_a_numeral(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` has only part of a number, time, date, version or ratio.

    A year may be taken from a date, and 4 from 4.00.
    """
    for numeral in _NUMERAL.finditer(text, max(0, start - _REACH), end + _REACH):
        if numeral["date"] and _YEAR.fullmatch(text, start, end):
            continue
        if numeral.start() < start < numeral.end():
            return True
        ends_inside = numeral.start() < end < numeral.end()
        if ends_inside and not _ADDS_NOTHING.fullmatch(text, end, numeral.end()):
            return True
    return False


def in_digits(text: str) -> str:
    """`text` with "1,200", "2,5", "2.5bn", "negative 3" and "5 percent" each in one spelling."""
    text = _WITH_SEPARATORS.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    text = _WITH_DECIMAL_COMMA.sub(lambda found: found[0].replace(",", "."), text)
    text = _SCALED.sub(_multiplied, text)
    return _PER_CENT.sub("%", re.sub(_MINUS_WORD, "-", text))


def _multiplied(found: re.Match[str]) -> str:
    power = sum(_POWERS[word] for word in found["scale"].casefold().split())
    return f"{Decimal(found['size']).scaleb(power):f}{found['bold']}"
