"""Which of a file's columns is which, under the names that people give them."""

import re
from collections.abc import Sequence

from ra_ngcf.config import Source
from ra_ngcf.errors import UserError

# Compared without case, spaces or punctuation, and only where no column has our own name.
ALIASES = {
    "user_id": {"user", "uid", "customer", "customerid", "memberid", "visitorid", "clientid"},
    "item_id": {"item", "businessid", "placeid", "venueid", "poiid", "movieid", "productid", "shopid", "storeid"},
    "rating": {"stars"},
    "count": {"visits", "checkins"},
    "timestamp": {"time", "date", "datetime", "ts", "createdat", "visitedat", "eventtime", "utctimestamp"},
    "split": set(),
    "latitude": {"lat"},
    "longitude": {"lon", "lng", "long"},
    "postal_code": {"zip", "zipcode", "postcode"},
    "name": {"title", "itemname", "placename"},
}


def candidates(ours: str, names: Sequence[str], source: Source) -> list[str]:
    """The columns that could be one of ours."""
    if ours in source.columns:
        given = source.columns[ours]
        exact = [name for name in names if name == given]
        return exact or [name for name in names if given is not None and _plain(name) == _plain(given)]
    free = [name for name in names if _plain(name) not in {_plain(taken) for taken in source.columns.values() if taken}]
    return [name for name in free if _plain(name) == _plain(ours)] or [n for n in free if _plain(n) in ALIASES[ours]]


def match(names: Sequence[str], source: Source) -> dict[str, str]:
    """Our name → the file's, for each column that it has."""
    matched, listing = {}, "Its columns are: " + ", ".join(repr(name[:40]) for name in names[:50])
    for ours in source.required + source.optional:
        found = candidates(ours, names, source)
        if len(found) > 1:
            raise UserError(
                f"{source.path} has {' and '.join(map(repr, found))}, and either could be {ours}. "
                f"Choose with columns: {{{ours}: NAME}}, or rename one. {listing}."
            )
        if found:
            matched[ours] = found[0]
        elif ours in source.required or source.columns.get(ours):
            raise UserError(
                f"{source.path} has no column {source.columns.get(ours) or ours}. {listing}. "
                f"Point to it with columns: {{{ours}: NAME}}; for a file with no header, give names: [...]."
            )
    if ("latitude" in matched) != ("longitude" in matched):
        raise UserError(f"{source.path} has only one of latitude and longitude. {listing}. Name both under columns.")
    return matched


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
