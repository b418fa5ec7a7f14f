"""`score`: every user's list for one date, from the published model and the inputs as they are today."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from pyarrow import dataset
from pyarrow.dataset import field
from pyspark.sql import DataFrame, SparkSession

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.settings import Config, Scoring
from ra_ngcf.core import console
from ra_ngcf.core.arrays import index_in, take_or_null
from ra_ngcf.data import dates
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import drift
from ra_ngcf.geography import homes, regions
from ra_ngcf.geography.placing import Placer
from ra_ngcf.ingest import edges
from ra_ngcf.ingest.inputs import Inputs, read_inputs
from ra_ngcf.lake import storage
from ra_ngcf.lake.builds import keys_between
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.folder import Folder, files_of, new_id
from ra_ngcf.lake.records import Evaluation, Outcome, Publication, ScoringRun
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.spark.frames import on_executors
from ra_ngcf.spark.user_ranges import UserRange, by_user
from ra_ngcf.stages import migrate, summaries

TABLE = "recommendations"


def score(config: Config, day: date | None = None, model_id: str | None = None) -> Entry[ScoringRun]:
    catalog, day = Catalog(config), dates.checked(day)
    model = catalog.latest(Evaluation, model_id=model_id) if model_id else _model_for(catalog, day)
    model = migrate.current_model(catalog, model, with_spark=True)
    build, parts = catalog.build_of(model), f"run_date={day}/{new_id()}"
    settings = build.config.regions.model_copy(update={"country": config.regions.country})
    with console.step("score", 2) as advance, read_inputs(config, day, for_scoring=True) as (spark, inputs):
        if reason := drift.shrinkage(catalog, model, inputs.tallies, day, config):
            raise UserError(reason)
        bundle, placer = bundles.load(model.folder), Placer.of(spark, inputs, settings, config)
        items, places = _todays_items(placer, bundle.catalog, takes_new=build.config.filter.min_item_users == 1)
        now = dates.end_of(inputs.tallies["interactions"].last_day)
        visits, listed = _wanted(inputs, placer)
        advance("read the files")
        with (catalog.lake / TABLE / parts).attempt():
            job = _Job(config.scoring, ModelEntries(*catalog.parents(model)), model.model_id, catalog.lake, parts, now)
            found = by_user(visits, listed, inputs.size, (places, bundle.for_catalog(items)), job.write_lists)
            rows_by_source = sum((Counter(part["rows_by_source"]) for part in found), Counter[str]())
            if not rows_by_source:
                raise UserError(f"No user has a recommendation, so {day} is left as it was. Check the scoring filters.")
            snapshot, kept = None, 0
            if "scoring.users" in inputs.rows and catalog.lake.has_table(TABLE):
                snapshot = catalog.lake.delta(TABLE)
                subset = inputs.rows["scoring.users"].used.select("user_id").toArrow()["user_id"]
                kept = _keep_others(spark, catalog.lake, snapshot, parts, subset)
        advance("ranked")
    try:
        catalog.lake.commit_parts(TABLE, len(found) + kept, parts, {"run_date": str(day)}, snapshot)
    except CommitFailedError:
        raise UserError(
            f"Another job scored {day} at the same moment. Its lists stand; run again to replace them."
        ) from None
    scored = (run.facts.run_date for run in catalog.all(ScoringRun, model_id=model.model_id))
    if not any(day < other <= dates.latest_possible() for other in scored):  # live lists do not go back in time
        bundles.save_live_catalog(model.folder, items, config)
    facts = ScoringRun(
        run_date=day,
        sources=inputs.tallies,
        users=sum(part["users"] for part in found),
        rows=rows_by_source.total(),
        rows_by_source=rows_by_source,
    )
    entry = catalog.add(facts, model.folder, build.build_id, model.model_id)
    _summarise(entry, catalog.lake / TABLE, placer.notes, clean_up(Catalog(config)))
    return entry


def _model_for(catalog: Catalog, day: date) -> Entry[Evaluation]:
    """The published model; for a day that it has seen beyond, the sound one with the newest visits that has not."""

    def last_day(model: Entry[Evaluation]) -> date:
        return catalog.build_of(model).facts.last_day or date.min

    serving = catalog.serving()
    if last_day(serving) <= day + dates.OVERLAP:
        return serving
    published = {entry.path for entry in catalog.all(Publication)}
    sound = [e for e in catalog.all(Evaluation) if e.path in published or e.facts.outcome == Outcome.PAST]
    if fitting := [model for model in sound if date.min < last_day(model) <= day + dates.OVERLAP]:
        return max(fitting, key=lambda model: (last_day(model), model.created_at))
    raise UserError(
        f"The published model has seen visits up to {last_day(serving)}, so its lists for {day} would know the future, "
        f"and no other model fits. `ra-ngcf run --date {day}` trains one; --model-id names one whatever its dates."
    )


def _keep_others(spark: SparkSession, lake: Folder, snapshot: DeltaTable, parts: str, subset: pa.ChunkedArray) -> int:
    """Copies the date's rows of all other users beside the new ones. Returns how many files that made."""
    names = [name for name in files_of(snapshot) if name.startswith(parts.partition("/")[0])]
    shipped = spark.sparkContext.broadcast(subset.combine_chunks())

    def copy(number: int) -> None:
        system, path = storage.locate(str(lake / TABLE / names[number]))
        others = dataset.dataset(path, filesystem=system).to_batches(filter=~field("user_id").isin(shipped.value))
        lake.write_part(TABLE, f"{parts}/kept-{number:05}", map(pa.table, others))

    return len(on_executors(spark, copy, range(len(names)))) if names else 0


@dataclass(frozen=True)
class _Job:
    """What an executor needs, beside the items and its users."""

    settings: Scoring
    fitted: ModelEntries
    model_id: str
    lake: Folder
    parts: str  # the attempt's folder within the table
    now: float | None  # where the visits end

    def write_lists(self, user_range: UserRange, item_side: tuple[pa.Table, Bundle]) -> dict[str, Any]:
        """Ranks one range of users, and writes their file. Returns its `users` and its `rows_by_source`."""
        places, bundle = item_side
        pairs = edges.collapse(user_range.visits, bundle.catalog.ids, timed=self.now is not None)
        keys = user_range.users["user_key"].to_numpy()
        table = homes.histories(user_range.users, user_range.listed, pairs, places, FULL).sort_by("user_id")
        own_keys = keys_between(int(keys[0]), int(keys[-1]) + 1)
        users = Histories(table, len(places), bundle.liked_from, self.now)
        users = bundles.with_user_rows(users, bundle, self.fitted.user_rows(FULL, own_keys))
        found: dict[str, Any] = {"users": 0, "rows_by_source": Counter()}

        def pieces() -> Iterator[pa.Table]:
            for batch in bundle.batches(users):
                rows = bundle.recommend(batch, self.settings)
                found["users"] += int(np.sum(rows["rank"].to_numpy() == 1))
                found["rows_by_source"].update(
                    {n["values"]: n["counts"] for n in rows["source"].value_counts().to_pylist()}
                )
                yield rows.append_column("model_id", pa.repeat(self.model_id, len(rows)))

        self.lake.write_part(TABLE, f"{self.parts}/{user_range.name}", pieces())
        return found


def _todays_items(placer: Placer, known: ItemCatalog, takes_new: bool) -> tuple[ItemCatalog, pa.Table]:
    """In the model's own order and then the new ones, with their places. One that has left the files is not offered."""
    today = placer.items(placer.inputs.visits)
    new = today["item_id"].filter(index_in(today["item_id"], known.ids) < 0)
    if len(new) == len(today):
        raise UserError(
            "The model knows none of today's items: their ids have changed. `ra-ngcf run` trains a new one."
        )
    ids = pa.concat_arrays([known.ids, *new.chunks])
    today = take_or_null(today.drop_columns("item_id"), index_in(ids, today["item_id"])).append_column("item_id", ids)
    allowed = today["eligible"].fill_null(False).to_numpy() & (takes_new | (np.arange(len(ids)) < len(known)))
    catalog = ItemCatalog.of(today, regions.edges(today), allowed, today["private"].fill_null(False).to_numpy())
    return catalog, today.select(homes.PLACE)


def _wanted(inputs: Inputs, placer: Placer) -> tuple[DataFrame, DataFrame | None]:
    """The visits and the places of the users who are to be scored."""
    visits, listed, subset = inputs.visits, placer.users(), inputs.rows.get("scoring.users")
    if subset and listed is not None:
        return visits.join(subset.used, "user_id", "left_semi"), listed.join(subset.used, "user_id", "left_semi")
    return visits, listed


def _summarise(entry: Entry[ScoringRun], table: Folder, notes: dict[str, str], deleted: list[str]) -> None:
    facts = entry.facts
    lines = {
        "lists": f"{facts.users:,} users, {facts.rows:,} rows",
        "rows by source": ", ".join(f"{count:,} from {name}" for name, count in facts.rows_by_source.items()),
        **summaries.sources(facts.sources),
        **notes,
        "written to": table,
    }
    console.facts(
        f"Scored {facts.run_date} with {entry.model_id}",
        lines | ({"cleaned up": ", ".join(deleted)} if deleted else {}),
    )
