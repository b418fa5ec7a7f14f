"""The counts that the catalog records of a build, and that later stages and the report go by."""

import json
import zlib
from collections import Counter
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from ra_ngcf.config.settings import Config
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import scramble
from ra_ngcf.errors import UserError
from ra_ngcf.ingest.edges import in_view
from ra_ngcf.lake.records import Build, RowCounts, Tally
from ra_ngcf.lake.schemas import FULL, HOLDOUT, SPLITS, TRAIN, VIEWS

STARS = 5
SCALE_ENDS = (0.01, 0.99)  # quantiles of the ratings, so that a stray 50 does not stretch a scale of 5


def of_user_range(edges: pa.Table, histories: dict[str, pa.Table], user_keys: Array, items: pa.Table) -> dict[str, Any]:
    """`counts` add up over the ranges, as do each view's `ratings`, which are value → pairs."""
    user, item, split, rows = (edges[name].to_numpy() for name in ("user", "item_index", "split", "rows"))
    item_keys, listed = items["item_key"].to_numpy(), items["listed"].to_numpy()
    bits = [edges[name].fill_null(np.inf).to_numpy().view(np.int64) for name in ("rating", "holdout_rating")]
    cancelled = [(edges[name].to_numpy() <= 0) * 1 for name in ("count", "holdout_count")]
    counts = dict(zip(SPLITS, np.bincount(split, minlength=len(SPLITS)).tolist(), strict=True)) | {
        "rows": int(rows.sum()),
        "copies": int(edges["copies"].to_numpy().sum()),
        "cancelled": int(np.sum(cancelled[0] * np.isnan(edges["rating"].to_numpy()))),
        "of unlisted items": int(rows[~listed[item]].sum()),
        "checksum": int((scramble(user_keys[user], item_keys[item], split, *bits, *cancelled) >> 32).sum()),
        "all users": len(histories[FULL]),
        "located users": len(histories[FULL]["location_id"].drop_null()),
    }
    ratings = {}
    for view in VIEWS:
        given = in_view(edges, view)["rating"].drop_null().to_numpy()
        counts |= {f"{view} users": int(np.count_nonzero(histories[view]["size"])), f"{view} total": given.sum()}
        fraction, exponent = np.frexp(given)  # to about three digits, which bounds how many values there are
        values, pairs = np.unique(np.ldexp(np.round(fraction * 1024) / 1024, exponent), return_counts=True)
        ratings[view] = dict(zip(values.tolist(), pairs.tolist(), strict=True))
    return {"counts": counts, "ratings": ratings}


def of_build(
    ranges: list[dict[str, Any]],
    items: pa.Table,
    region_edges: pa.Table,
    *,
    tallies: dict[str, Tally],
    split: str,
    cuts: list[int],
    as_of: date,
    notes: dict[str, str],
    config: Config,
) -> Build:
    """From what `of_user_range` gave for each range."""
    counts, ratings = Counter[str](), {view: Counter[str]() for view in VIEWS}
    for part in ranges:
        counts.update(part["counts"])
        for view in VIEWS:
            ratings[view].update(part["ratings"][view])
    if not counts[TRAIN]:
        raise UserError(
            f"No train row of {config.interactions.origin} is left. Check its split column and the filters."
        )
    if config.items and counts["of unlisted items"] == counts["rows"]:
        raise UserError(
            f"No item of {config.interactions.origin} is in {config.items.origin}. Check each one's item_id column."
        )
    tally, used = tallies["interactions"], sum(counts[split] for split in SPLITS)
    rejected, given = sum(tally.rejected.values()), config.ratings.liked_from
    pairs = {FULL: used, HOLDOUT: counts[TRAIN]}
    liked = {view: _liked_from(ratings[view], pairs[view]) if given is None else given for view in VIEWS}
    low_rated = sum(n for value, n in ratings[FULL].items() if float(value) < (liked[FULL] or 0))
    means = {
        view: round(counts[f"{view} total"] / ratings[view].total(), 12) if ratings[view] else None for view in VIEWS
    }
    return Build(
        as_of=as_of,
        rows=RowCounts(
            read=tally.read,
            used=used,
            merged=counts["rows"] - used,
            filtered=tally.read - tally.guests - rejected - counts["rows"],
            guests=tally.guests,
            rejected=rejected,
        ),
        sources=tallies,
        copied_rows=counts["copies"],
        unlisted_rows=counts["of unlisted items"] if config.items else 0,
        dislikes=low_rated + counts["cancelled"],
        split=split,
        cuts=cuts,
        pairs={name: counts[name] for name in SPLITS},
        users={view: counts[f"{view} users"] for view in VIEWS},
        all_users=counts["all users"],
        located_users=counts["located users"],
        items=len(items),
        items_in_region=len(region_edges["item_id"].unique()),
        regions=len(region_edges["region_id"].unique()),
        mean_rating=means,
        liked_from=liked,
        checksum=[counts["checksum"], liked],
        regions_checksum=zlib.crc32(json.dumps(region_edges.select(["item_id", "region_id"]).to_pydict()).encode()),
        notes=notes,
    )


def liked_from(lowest: float, highest: float) -> float:
    """Just above the middle of the scale: 4 of 1 to 5 stars, 3 of 0.5 to 5, and 1 of 0 and 1.

    A scale starts at 1 or below, even where a file holds only the good ratings.
    """
    return min(lowest, 1) + (highest - min(lowest, 1)) * 0.501


def _liked_from(ratings: Counter[str], pairs: int) -> float | None:
    """Where people rate only to complain, the good end of the scale is rare or missing, and is put back."""
    if not ratings:
        return None
    values, weights = np.array(list(ratings), float), np.array(list(ratings.values()))
    lowest, highest = np.quantile(values, SCALE_ENDS, weights=weights, method="inverted_cdf").tolist()
    is_placeholder = not values.any() and ratings.total() == pairs  # a column of zeros says nothing
    if highest <= 0 and not is_placeholder:
        highest = max(1, -lowest)
    elif lowest >= 1 and highest <= 2 and ratings.total() < pairs / 2:
        highest = STARS
    return liked_from(lowest, highest)
