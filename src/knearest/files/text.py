"""Values and users' text, worded for a message, a terminal or a page."""

import math
import re
import shlex
from collections.abc import Sequence
from typing import Any

CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with the characters that steer a terminal spelt out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def listing(values: Sequence[object], most: int = 5) -> str:
    """The first few values, quoted."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + rest


def as_option(name: str, value: str) -> str:
    """An option of the command, ready to be typed."""
    return f"--{name} {shlex.quote(value[:80])}"


def counted(count: int, noun: str) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def rounded(value: float, digits: int = 4) -> str:
    """A computed number, to about `digits` significant digits: 0.9312, 54.71, 48,210."""
    if not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def percent(share: float) -> str:
    """A share to one decimal, which shows 0% and 100% only for none and all."""
    if not math.isfinite(share):
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def shown(value: Any, most: int = 40) -> str:
    """A cell of the user's table, on one line of at most `most` characters."""
    if value is None or value != value:
        return ""
    text = printable(f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split()))
    return text if len(text) <= most else text[: most - 1] + "…"
