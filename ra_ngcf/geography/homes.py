"""Each user's visits in one row, with where they live."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ra_ngcf.core.arrays import index_in
from ra_ngcf.ingest.edges import MICROSECONDS_A_DAY, in_view
from ra_ngcf.lake.schemas import VISIT
from ra_ngcf.spark.user_ranges import UserRange

PLACE = ("location_id", "latitude", "longitude", "place_name")


def histories(user_range: UserRange, edges: pa.Table, items: pa.Table, view: str) -> pa.Table:
    """The rows of `histories` for the users who are listed, or have a visit in the view.

    The location is the user's postal code, else the widest region around their coordinates, else the widest region
    that they visit most. Home is their own coordinates, else the middle of their visits in that region.
    """
    known, everyone = in_view(edges, view).combine_chunks(), np.arange(len(user_range.users))
    sizes = np.bincount(known["user"].to_numpy(), minlength=len(everyone))
    day = compute.divide(known["timestamp"].cast(pa.int64()).cast(pa.float64(), safe=False), float(MICROSECONDS_A_DAY))
    visits = pa.table([known["item_index"], known["count"], known["rating"], day], VISIT.names).cast(pa.schema(VISIT))
    place, present = _of_each(everyone, _most_visited(known, items)), sizes > 0
    if len(user_range.listed):
        own, present[user_range.listed["user"].to_numpy()] = _of_each(everyone, user_range.listed), True
        named = compute.if_else(own["location_id"].is_valid(), own["place_name"], place["place_name"])
        place = {name: compute.coalesce(own[name], place[name]) for name in PLACE} | {"place_name": named}
    lists = pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), visits.to_struct_array().combine_chunks())
    columns = {"view": pa.repeat(view, len(everyone)), "size": sizes, "visits": lists}
    return pa.table({name: user_range.users[name] for name in user_range.users.column_names} | place | columns).filter(
        present
    )


def _most_visited(edges: pa.Table, items: pa.Table) -> pa.Table:
    """Of two regions with as many visits, the lower id."""
    visits = items.select(PLACE).take(edges["item_index"])
    visits = visits.append_column("user", edges["user"]).append_column("count", edges["count"])
    middles = [("latitude", "mean"), ("longitude", "mean"), ("place_name", "min"), ("count", "sum")]
    found = visits.filter(visits["location_id"].is_valid()).group_by(["user", "location_id"], use_threads=False)
    found = found.aggregate(middles).rename_columns({f"{name}_{how}": name for name, how in middles})
    for axis in ("latitude", "longitude"):  # to a metre
        found = found.set_column(found.column_names.index(axis), axis, compute.round(found[axis], 5))
    return found.sort_by([("user", "ascending"), ("count", "descending"), ("location_id", "ascending")])


def _of_each(users: np.ndarray, places: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Each user's first place, or nulls."""
    rows = index_in(pa.array(users, pa.int32()), places["user"])
    return {name: places[name].take(pa.array(rows, mask=rows < 0)) for name in PLACE}
