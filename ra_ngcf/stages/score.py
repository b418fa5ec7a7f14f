"""`score`: every user's list for one date, from the published model and the inputs as they are today."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from pyarrow import compute, dataset
from pyarrow.dataset import field
from pyspark.sql import DataFrame, SparkSession

from ra_ngcf import console, dates
from ra_ngcf.config import Config, Regions, Scoring
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import drift
from ra_ngcf.geography import homes, regions
from ra_ngcf.histories import Histories, index_in
from ra_ngcf.ingest import edges
from ra_ngcf.ingest.shares import Share, by_user
from ra_ngcf.lake import builds, models, storage
from ra_ngcf.lake.builds import keys_between, region_matrix
from ra_ngcf.lake.catalog import EVALUATION, PUBLISHED, SCORING, Catalog, Entry
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.folder import Folder, files_of, new_id
from ra_ngcf.lake.frames import on_executors
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.ranking import lists
from ra_ngcf.ranking.blend import Blend
from ra_ngcf.ranking.shelf import Shelf, Stock
from ra_ngcf.stages import summaries
from ra_ngcf.stages.inputs import Inputs, read_inputs

TABLE = "recommendations"


def score(config: Config, day: date | None = None, model_id: str | None = None) -> Entry:
    catalog, day = Catalog(config), dates.checked(day)
    model = catalog.latest(EVALUATION, model_id=model_id) if model_id else _model_for(catalog, day)
    build, parts = catalog.build_of(model), f"run_date={day}/{new_id()}"
    settings = Regions(**build.config["regions"] | {"country": config.regions.country})
    with console.step("score", 2) as advance, read_inputs(config, settings, day, for_scoring=True) as (spark, inputs):
        if reason := drift.shrinkage(catalog, model, inputs.tallies, day, config):
            raise UserError(reason)
        shelf, blend = models.load_ranker(model.folder)
        stock, items = _stock(inputs, shelf, takes_new=build.config["filter"]["min_item_users"] == 1)
        visits, listed = _wanted(inputs)
        advance("read the files")
        with (catalog.lake / TABLE / parts).attempt():
            work = partial(_write_lists, config.scoring, catalog.parents(model), model.model_id, catalog.lake, parts)
            found = by_user(visits, listed, inputs.size, (items, shelf.restocked(stock), blend), work)
            counts = sum(map(Counter, found), Counter[str]())
            if not counts:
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
    scored = (builds.as_of(run) for run in catalog.all(SCORING, model_id=model.model_id))
    if not any(day < other <= dates.latest_possible() for other in scored):  # live lists do not go back in time
        models.save_stock(model.folder, stock, config)
    sources = {name: tally.model_dump(mode="json") for name, tally in inputs.tallies.items()}
    entry = catalog.add(
        SCORING, model.folder, build.build_id, model.model_id, run_date=str(day), sources=sources, **counts
    )
    _summarise(entry, catalog.lake / TABLE, inputs.notes, clean_up(Catalog(config)))
    return entry


def _model_for(catalog: Catalog, day: date) -> Entry:
    """The published model; for a day that it has seen beyond, the sound one with the newest visits that has not."""

    def last_day(model: Entry) -> date:
        return builds.last_day(catalog.build_of(model)) or date.min

    serving = catalog.serving()
    if last_day(serving) <= day + dates.OVERLAP:
        return serving
    published = {entry.path for entry in catalog.all(PUBLISHED)}
    sound = [e for e in catalog.all(EVALUATION) if e.path in published or e.details.get("outcome") == "for past dates"]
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


def _write_lists(
    settings: Scoring,
    parents: tuple[Entry | None, Entry],
    model_id: str,
    lake: Folder,
    parts: str,
    share: Share,
    item_side: tuple[pa.Table, Shelf, Blend],
) -> Counter[str]:
    """An executor ranks its own users and writes their file. Returns the users, the rows, and the rows by source."""
    (items, shelf, blend), counts, keys = item_side, Counter[str](), share.users["user_key"].to_numpy()
    today = homes.histories(share, edges.collapse(share.visits, shelf.item_ids), items, FULL).sort_by("user_id")
    own = keys_between(int(keys[0]), int(keys[-1]) + 1)
    users = models.with_learnt(Histories(today, len(shelf), shelf.liked_from), *parents, FULL, own)

    def pieces() -> Iterator[pa.Table]:
        for block in lists.blocks(shelf, users):
            rows = lists.recommend(block, blend, settings)
            counts.update(rows=len(rows), users=int(np.sum(rows["rank"].to_numpy() == 1)))
            counts.update({f"from {n['values']}": n["counts"] for n in rows["source"].value_counts().to_pylist()})
            yield rows.append_column("model_id", pa.repeat(model_id, len(rows)))

    lake.write_part(TABLE, f"{parts}/{share.name}", pieces())
    return counts


def _stock(inputs: Inputs, shelf: Shelf, takes_new: bool) -> tuple[Stock, pa.Table]:
    """Today's items in the model's own order, and their places. One that has left the files is not offered."""
    today = inputs.items(inputs.visits)
    new = today["item_id"].filter(index_in(today["item_id"], shelf.item_ids) < 0)
    if len(new) == len(today):
        raise UserError(
            "The model knows none of today's items: their ids have changed. `ra-ngcf run` trains a new one."
        )
    ids = pa.concat_arrays([shelf.item_ids, *new.chunks])
    rows = index_in(ids, today["item_id"])
    today = today.drop_columns("item_id").take(pa.array(rows, mask=rows < 0)).append_column("item_id", ids)
    allowed = today["eligible"].fill_null(False).to_numpy() & (takes_new | (np.arange(len(ids)) < len(shelf)))
    private = compute.fill_null(today["private"], False)
    items = today.drop_columns("private").append_column("private", private).append_column("allowed", pa.array(allowed))
    items = items.select(Stock.COLUMNS.names)
    return Stock(items, region_matrix(regions.edges(today), len(ids))), today.select(homes.PLACE)


def _wanted(inputs: Inputs) -> tuple[DataFrame, DataFrame | None]:
    """The visits and the places of the users who are to be scored."""
    visits, listed, subset = inputs.visits, inputs.users(), inputs.rows.get("scoring.users")
    if subset and listed is not None:
        return visits.join(subset.used, "user_id", "left_semi"), listed.join(subset.used, "user_id", "left_semi")
    return visits, listed


def _summarise(entry: Entry, table: Folder, notes: dict[str, str], deleted: list[str]) -> None:
    facts, tallies = entry.details, builds.tallies(entry)
    lines = {
        "lists": f"{facts['users']:,} users, {facts['rows']:,} rows",
        "rows by source": ", ".join(f"{count:,} {name}" for name, count in facts.items() if name.startswith("from ")),
        **summaries.sources(tallies),
        **notes,
        "written to": table,
    }
    console.facts(
        f"Scored {facts['run_date']} with {entry.model_id}",
        lines | ({"cleaned up": ", ".join(deleted)} if deleted else {}),
    )
