"""Parsing of free-form dates. An ambiguous day/month order is never guessed."""

import re
from collections.abc import Collection
from datetime import date, datetime, timedelta

from dateutil import parser

from altrans.errors import AltransError

_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 1)
_SERIAL_DATE = re.compile(r"([3-6]\d{4})(?:[.,]\d+)?")
"""A spreadsheet serial date from 1982 to 2091, as stored in a cell without a date format."""

_SERIAL_EPOCH = date(1899, 12, 30)


class AmbiguousDateError(AltransError):
    """The day/month order of a date cannot be inferred."""


def parse_dates(texts: Collection[str], order: str | None) -> dict[str, date]:
    """Map each parsable text to its date. If `order` is None, infer it from dates such as 25/03/2026."""
    day_first, month_first = (
        {text: parsed for text in texts if (parsed := parse_date(text, is_day_first))}
        for is_day_first in (True, False)
    )
    ambiguous = [text for text in day_first if day_first[text] != month_first.get(text)]
    orders = {order} if order else {_infer_order(text, parsed) for text, parsed in day_first.items()} - {None}
    if ambiguous and len(orders) != 1:
        raise AmbiguousDateError(
            f"in dates such as '{ambiguous[0]}', either the day or the month may come first"
        )
    return day_first if orders == {"dmy"} else month_first


def parse_date(text: str, is_day_first: bool = True) -> date | None:
    """None unless `text` specifies a year and a month."""
    if serial := _SERIAL_DATE.fullmatch(text):
        return _SERIAL_EPOCH + timedelta(int(serial[1]))
    text = re.sub(r"(?<=\d\d)[\s,]+\d\d?:\d\d\D.*(?<!\d{4})$", "", text)  # Localized times may not parse.
    is_day_first &= not text[:4].isdecimal()
    try:
        first, second = (
            parser.parse(text, default=d, dayfirst=is_day_first, ignoretz=True) for d in _DEFAULTS
        )
    except (ValueError, OverflowError):
        return None
    return first.date() if first == second else None


def _infer_order(text: str, parsed: date) -> str | None:
    match = re.match(r"(\d\d?)[-/.]\d\d?[-/.]", text)
    if not match or parsed.day <= 12:
        return None
    return "dmy" if int(match[1]) == parsed.day else "mdy"
