"""Histories as they stood at any moment, from the events that a build keeps."""

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.core.arrays import index_in, take_or_null
from ra_ngcf.data.histories import MICROSECONDS_A_DAY, Histories
from ra_ngcf.geography import homes
from ra_ngcf.ingest import edges
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.schemas import FULL, TIME


def between(histories: Histories, view: View, start: int | None, stop: int | None) -> Histories:
    """The same users, with only their events from `start` and before `stop`, which are in microseconds.

    With no `start`, events that have no time count too. Homes are worked out again, by the view's places.
    """
    table, lists = histories.table, histories.table["events"].combine_chunks()
    events = pa.Table.from_struct_array(lists.flatten())
    events = events.append_column("user", lists.value_parent_indices())
    events = events.append_column("item_id", pa.array(histories.field("item_index").repeat(histories.event_counts)))
    events = events.append_column("split", pa.nulls(len(events), pa.int32()))
    events = events.append_column("file", pa.nulls(len(events), pa.int64()))
    time = field("timestamp")
    inside = time.is_valid() | (start is None)
    inside &= time >= pa.scalar(start, TIME) if start is not None else True
    inside &= time.is_null() | (time < pa.scalar(stop, TIME)) if stop is not None else True
    pairs = edges.collapse(events.filter(inside), pa.array(np.arange(histories.item_count, dtype=np.int32)), timed=True)

    users = table.select(["user_id", "user_key"])
    listed = table.select(homes.PLACE).append_column("user", pa.array(np.arange(len(table), dtype=np.int32)))
    found = homes.histories(users, listed.filter(table["listed"]), pairs, _places(view), FULL, keep_all=True)
    found = found.set_column(found.column_names.index("view"), "view", pa.repeat(view.name, len(found)))
    now = histories.now if stop is None else stop / MICROSECONDS_A_DAY
    return Histories(found, histories.item_count, view.liked_from, now)


def _places(view: View) -> pa.Table:
    """`homes.PLACE` of each item."""
    widest = view.region_edges.filter(field("level") == view.build.config.regions.levels - 1)
    rows = index_in(view.items["item_index"], widest["item_index"])
    places = view.items.select(["latitude", "longitude"]).append_column("place_name", pa.nulls(len(rows), pa.string()))
    return places.append_column("location_id", take_or_null(widest, rows)["region_id"])
