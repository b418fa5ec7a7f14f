"""Each user's visits in one row, with where they live."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ra_ngcf.core.arrays import index_in, offsets_of
from ra_ngcf.data.histories import MICROSECONDS_A_DAY
from ra_ngcf.ingest.edges import in_view
from ra_ngcf.lake.schemas import VISIT

PLACE = ("location_id", "latitude", "longitude", "place_name")


def histories(
    users: pa.Table, listed: pa.Table, edges: pa.Table, items: pa.Table, view: str, keep_all: bool = False
) -> pa.Table:
    """The rows of `histories` for the users who are listed, or have a visit in the view.

    `listed` and `edges` each have a column `user`, which is a row of `users`. The location is the user's postal code,
    else the widest region around their coordinates, else the widest region that they visit most. Home is their own
    coordinates, else the middle of their visits in that region.
    """
    known, everyone = in_view(edges, view).combine_chunks(), np.arange(len(users))
    sizes = np.bincount(known["user"].to_numpy(), minlength=len(users))
    offsets, events = np.append(0, sizes.cumsum()), known["events"].combine_chunks()
    day = compute.divide(known["timestamp"].cast(pa.int64()).cast(pa.float64(), safe=False), float(MICROSECONDS_A_DAY))
    visits = [known["item_index"], known["count"], known["rating"], day, events.value_lengths()]
    visits = pa.table(visits, VISIT.names).cast(pa.schema(VISIT)).to_struct_array().combine_chunks()
    place, is_listed = _of_each(everyone, _most_visited(known, items)), np.zeros(len(users), bool)
    if len(listed):
        own = _of_each(everyone, listed)
        named = compute.if_else(own["location_id"].is_valid(), own["place_name"], place["place_name"])
        place = {name: compute.coalesce(own[name], place[name]) for name in PLACE} | {"place_name": named}
        is_listed[listed["user"].to_numpy()] = True
    columns = {
        "view": pa.repeat(view, len(users)),
        "size": sizes,
        "visits": pa.ListArray.from_arrays(offsets, visits),
        "events": pa.ListArray.from_arrays(offsets_of(events)[offsets], events.flatten()),
        "listed": is_listed,
    }
    rows = pa.table({name: users[name] for name in users.column_names} | place | columns)
    return rows.filter(keep_all | is_listed | (sizes > 0))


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
