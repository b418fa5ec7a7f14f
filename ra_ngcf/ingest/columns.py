"""Which of a file's columns is which, under the names that people give them."""

import functools
import re
from collections.abc import Sequence

from ra_ngcf.config.settings import Items, Source
from ra_ngcf.errors import UserError

IDS = ("user_id", "item_id")
# Beside a source's own columns: what is wrong with the row, its text, and the number of its file.
PROBLEM, RAW, FILE = "_problem", "_raw", "_file"

# Compared without case, spaces or punctuation. A later group counts only where no column fits an earlier one.
ALIASES = {
    "user_id": (
        "user uid customer customerid memberid visitorid clientid",
        "buyerid shopperid accountid customerno customernumber householdid",
    ),
    "item_id": (
        "item businessid placeid venueid poiid movieid productid shopid storeid",
        "sku stockcode productcode itemcode articleid restaurantid merchantid asin",
    ),
    "rating": ("stars",),
    "count": ("visits checkins", "quantity qty"),
    "event": ("eventtype", "eventname action actiontype interactiontype behaviortype behaviourtype"),
    "timestamp": (
        "time date datetime ts createdat visitedat eventtime utctimestamp",
        "orderdate ordertime orderedat purchasedate purchasedat visitdate visittime checkintime eventdate "
        "eventtimestamp transactiondate transactiontime",
        "invoicedate",
    ),
    "latitude": ("lat",),
    "longitude": ("lon lng long",),
    "postal_code": ("zip zipcode postcode",),
    "name": ("title itemname placename", "productname venuename shopname storename businessname"),
    "locality": ("city", "town", "neighbourhood", "neighborhood"),
}
ATTRIBUTES = (
    "category categories categoryname categorypath productcategory genre genres cuisine cuisines type producttype",
    "subcategory department aisle tags brand brandname chain manufacturer",
)


def attributes(names: Sequence[str], source: Source, file: object) -> list[str]:
    """The columns that say what an item is."""
    if not isinstance(source, Items):
        return []
    by_plain = {plain(name): name for name in names}
    if source.attributes is None:
        return [by_plain[usual] for usual in " ".join(ATTRIBUTES).split() if usual in by_plain]
    if missing := [name for name in source.attributes if plain(name) not in by_plain]:
        raise UserError(
            f"{file} has no column {missing[0]}, which items.attributes names. It has: {', '.join(names[:50])}."
        )
    return [by_plain[plain(name)] for name in source.attributes]


def candidates(ours: str, names: Sequence[str], source: Source) -> list[str]:
    """The columns that could be one of ours."""
    if ours in source.columns:
        given = source.columns[ours]
        exact = [name for name in names if name == given]
        return exact or [name for name in names if given is not None and plain(name) == plain(given)]
    taken = {plain(name) for name in source.columns.values() if name}
    free = [name for name in names if plain(name) not in taken]
    groups = (group.split() for group in (plain(ours), *ALIASES.get(ours, ())))
    return next(filter(None, ([name for name in free if plain(name) in group] for group in groups)), [])


def has_required(names: Sequence[str], source: Source) -> bool:
    return all(candidates(ours, names, source) for ours in source.required)


def match(names: Sequence[str], source: Source, file: object) -> dict[str, str]:
    """Our name → the file's, for each column that it has."""
    matched, listing = {}, "Its columns are: " + ", ".join(repr(name[:40]) for name in names[:50])
    for ours in source.required + source.optional:
        found = candidates(ours, names, source)
        if len(found) > 1:
            raise UserError(
                f"{file} has {' and '.join(map(repr, found))}, and either could be {ours}. "
                f"Choose with columns: {{{ours}: NAME}}, or rename one. {listing}."
            )
        if found:
            matched[ours] = found[0]
        elif ours in source.required or source.columns.get(ours):
            raise UserError(
                f"{file} has no column {source.columns.get(ours) or ours}. {listing}. "
                f"Point to it with columns: {{{ours}: NAME}}; for a file with no header, give names: [...]."
            )
    if ("latitude" in matched) != ("longitude" in matched):
        raise UserError(f"{file} has only one of latitude and longitude. {listing}. Name both under columns.")
    return matched


def named_in(sql: str, name: str) -> bool:
    return bool(name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE))


@functools.lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
