"""Earlier moments of a timed log, with every model fitted again as of each, so that the ranker has more to learn from.

They are fitted on the driver, and only for small logs: a large one has labels enough after `holdout`'s own cut-off.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf import bundles, pipeline
from ra_ngcf.config.settings import Config
from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.executors import Executors
from ra_ngcf.data.histories import MICROSECONDS_A_DAY, Histories
from ra_ngcf.geography import past
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Training
from ra_ngcf.lake.schemas import HOLDOUT, SCHEMAS
from ra_ngcf.models.base import Models, TrainingData
from ra_ngcf.models.fitting import fit_models
from ra_ngcf.models.location_clusters import fans
from ra_ngcf.models.ra_ngcf import fit
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle

SHARES = (0.6, 0.8)  # of the train pairs, which had appeared by each cut-off
MOST_PAIRS, FEWEST_PAIRS = 300_000, 5_000


@dataclass(frozen=True)
class PastData(TrainingData):
    """The users who had a visit by a cut-off, in memory."""

    past: Histories

    @property
    def now(self) -> float | None:
        return self.past.now

    @property
    def mean_rating(self) -> None:
        return None

    @property
    def ranges(self) -> int:
        return 1

    def histories(self, number: int) -> Histories:
        return self.past

    def sample(self, pairs: int) -> tuple[Histories, float]:
        return self.past, 1

    def homes(self) -> Iterator[pa.Table]:
        yield self.past.table

    def location_items(self, places: pa.Table) -> sparse.csr_array:
        """Counts, which are alike where the build's averages would be."""
        return fans(self.past.liked, index_in(self.past.table["location_id"], places["location_id"]), len(places))

    def write(self, table: str, name: str, pieces: Iterable[pa.Table], coded: Sequence[str] = ()) -> None:
        """Nobody would read it."""


def windows(view: View) -> Iterator[tuple[Histories, Histories]]:
    """For each cut-off, what users had done by then, and what they did from then to the next."""
    facts = view.build.facts
    if not (facts.cuts and FEWEST_PAIRS <= facts.pairs["train"] <= MOST_PAIRS):
        return
    histories = view.histories()
    moments = (np.nanquantile(histories.first_days, SHARES) * MICROSECONDS_A_DAY).astype(int).tolist()
    for start, stop in zip(moments, [*moments[1:], None], strict=True):
        before = past.between(histories, view, None, start)
        if before.positive.any():
            yield before, past.between(histories, view, start, stop)


def as_of(
    before: Histories, view: View, bundle: Bundle, config: Config, training: Entry[Training] | None
) -> tuple[Bundle, Histories]:
    """The bundle's recipe on models that are fitted to these histories; and those, with what the models store."""
    active = before.take(np.flatnonzero(before.column("size")))
    graph, tables = RaNgcf.trained(None, view), {"user_vectors": SCHEMAS["user_vectors"].empty_table()}
    if training:
        epochs = training.facts.fits[HOLDOUT].best_epoch
        graph, tables["user_vectors"] = fit.in_memory(view, active, training.config, epochs)
    one_cluster = config.model_copy(update={"neighbors": config.neighbors.model_copy(update={"clusters": 1})})
    with tempfile.TemporaryDirectory() as scratch:
        data = PastData(view, one_cluster, Folder(scratch), active)
        fit_models(pipeline.ITEM_MODELS, [data], Executors())
        models = Models([graph, *(kind.load(data.folder / view.name) for kind in pipeline.ITEM_MODELS)])
        tables |= {
            kind.user_table: data.folder.read(kind.user_table) for kind in pipeline.ITEM_MODELS if kind.user_table
        }
        then = replace(bundle, models=models).for_catalog(view.catalog(data.totals["visitors"], data.totals["visits"]))
    return then, bundles.with_user_rows(before, then, tables.__getitem__)
