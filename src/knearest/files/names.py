"""Matching the column names that people type to those in a table."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from knearest.files.options import TableError
from knearest.files.text import listing


def name_key(name: str) -> str:
    """What is left of a name without its letter case and spacing: "Body Mass" and "body_mass" are one."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def literal_name(name: str) -> str:
    """`name`, in brackets if Polars would take it for a pattern of names."""
    return f"({name})" if re.fullmatch(r"(?s)\*|\^.*\$", name) else name


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For each wanted name that `names` has, exactly or else by its key, the spelling there."""
    exact, asked = set(names), list(wanted)
    loose: dict[str, list[str]] = {}
    for name in sorted(exact.difference(asked)):
        loose.setdefault(name_key(name), []).append(name)
    found = {}
    for name in asked:
        if name in exact:
            found[name] = name
        elif len(similar := loose.get(name_key(name), [])) == 1:
            found[name] = similar[0]
    return found


def find_name(wanted: str, names: Sequence[str], source: str, what: str = "column") -> str:
    """The one of `names` that `wanted` means, or an error with a suggestion."""
    if found := match_names([wanted], names):
        return found[wanted]
    by_key = {name_key(name): name for name in names}
    close = difflib.get_close_matches(name_key(wanted), by_key, n=1)
    hint = f"Did you mean {by_key[close[0]]!r}?" if close else f"Its {what}s are {listing(names, 30)}."
    raise TableError(f"{source} has no {what} {wanted!r}. {hint}")


def find_names(wanted: Iterable[str], names: Sequence[str], source: str) -> list[str]:
    """As `find_name`, for several. An entry that is no column's name may be a list with commas."""
    parts = (part for entry in wanted for part in ([entry] if match_names([entry], names) else entry.split(",")))
    return list(dict.fromkeys(find_name(part, names, source) for part in parts))
