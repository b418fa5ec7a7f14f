"""Earlier moments of a timed log, with every model fitted again as of each, so that the ranker has more to learn from.

They are fitted on the driver, and only for small logs: a large one has labels enough after `holdout`'s own cut-off.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression
from scipy import sparse

from ra_ngcf import bundles, pipeline
from ra_ngcf.data.histories import MICROSECONDS_A_DAY, Histories
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.geography import past
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.records import Training
from ra_ngcf.lake.schemas import HOLDOUT, SCHEMAS
from ra_ngcf.models.base import Model, Models, Shard, TrainingData
from ra_ngcf.models.location_clusters import fans
from ra_ngcf.models.locations import Locations
from ra_ngcf.models.ra_ngcf import fit
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle

SHARES = (0.6, 0.8)  # of the train pairs, which had appeared by each cut-off
MOST_PAIRS, FEWEST_PAIRS = 300_000, 5_000


@dataclass(frozen=True)
class PastData(TrainingData):
    """Histories as of a cut-off. The tables that are made from them stay in memory."""

    past: Histories
    tables: dict[str, pa.Table] = field(default_factory=dict)

    @cached_property
    def histories(self) -> Histories:
        return self.past.take(np.flatnonzero(self.past.column("size")))

    @cached_property
    def locations(self) -> Locations:
        """In one cluster."""
        places = Locations.gathered(self.histories)
        return Locations(places.append_column("cluster", pa.array(np.zeros(len(places), np.int32))))

    @property
    def mean_rating(self) -> None:
        return None

    def location_items(self) -> sparse.csr_array:
        """Counts, which are alike where the build's averages would be."""
        return fans(self.histories, self.locations)

    def table(self, name: str, columns: list[str] | None = None, where: Expression | None = None) -> pa.Table:
        rows = self.tables[name] if where is None else self.tables[name].filter(where)
        return rows.select(columns or rows.column_names)


def earlier(
    view: View, bundle: Bundle, config_of: Entry, training: Entry[Training] | None
) -> Iterator[tuple[Bundle, HeldOut]]:
    """For each cut-off, a bundle that knows nothing after it, and what users did from then to the next."""
    facts = view.build.facts
    if not (facts.cuts and FEWEST_PAIRS <= facts.pairs["train"] <= MOST_PAIRS):
        return
    histories = view.histories()
    moments = (np.nanquantile(histories.first_days, SHARES) * MICROSECONDS_A_DAY).astype(int).tolist()
    for start, stop in zip(moments, [*moments[1:], None], strict=True):
        data = PastData(view, config_of.config, view.build.folder, past.between(histories, view, None, start))
        if data.histories.positive.any():
            then = as_of(data, bundle, training)
            users = bundles.with_user_rows(data.past, then, data.table)
            yield then, HeldOut.after(users, past.between(histories, view, start, stop))


def as_of(data: PastData, bundle: Bundle, training: Entry[Training] | None) -> Bundle:
    """The bundle's recipe, on models that are fitted to the data."""
    graph, data.tables["user_vectors"] = RaNgcf.trained(None, data.view), SCHEMAS["user_vectors"].empty_table()
    if training:
        graph, data.tables["user_vectors"] = fit.in_memory(
            data, training.config, training.facts.fits[HOLDOUT].best_epoch
        )
    models: list[Model] = [graph]
    for kind in pipeline.ITEM_MODELS:
        if kind.table:
            schema = SCHEMAS[kind.table]
            pieces = [rows.select(schema.names).cast(schema) for rows in kind.fit_shard(data, Shard(0, 1))]
            data.tables[kind.table] = pa.concat_tables([schema.empty_table(), *pieces])
        models.append(kind.fit(data))
    return replace(bundle, models=Models(models)).for_catalog(data.view.catalog(data.histories))
