"""`score`: every user's list for one date, from the published model and the inputs as they are today."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from deltalake.exceptions import CommitFailedError
from pyspark.sql import DataFrame

from ra_ngcf import console
from ra_ngcf.config import Config, Regions, Scoring
from ra_ngcf.errors import UserError
from ra_ngcf.geography import homes, regions
from ra_ngcf.histories import Histories, index_in
from ra_ngcf.ingest import edges
from ra_ngcf.ingest.shares import Share, by_user
from ra_ngcf.lake import models
from ra_ngcf.lake.builds import keys_between, region_matrix
from ra_ngcf.lake.catalog import EVALUATION, SCORING, Catalog, Entry
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.ranking import lists
from ra_ngcf.ranking.blend import Blend
from ra_ngcf.ranking.shelf import Shelf, Stock
from ra_ngcf.stages.inputs import Inputs, read_inputs

TABLE = "recommendations"


def score(config: Config, day: date, model_id: str | None = None) -> Entry:
    catalog = Catalog(config)
    model = catalog.latest(EVALUATION, model_id=model_id) if model_id else catalog.serving()
    build, parts = catalog.build_of(model), f"run_date={day}/{new_id()}"
    with (
        console.step("score", 2) as advance,
        read_inputs(config, Regions(**build.config["regions"]), day) as (_, inputs),
    ):
        _refuse_shrunken(inputs, (catalog.all(SCORING) or [build])[-1], config)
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
        advance("ranked")
    try:
        catalog.lake.commit_parts(TABLE, parts, {"run_date": str(day)}, written=len(found))
    except CommitFailedError:
        raise UserError(
            f"Another job scored {day} at the same moment. Its lists stand; run again to replace them."
        ) from None
    models.save_stock(model.folder, stock, config.scoring.eligible)
    sources = {name: asdict(tally) for name, tally in inputs.tallies.items()}
    entry = catalog.add(
        SCORING, model.folder, build.build_id, model.model_id, run_date=str(day), sources=sources, **counts
    )
    _summarise(entry, catalog.lake / TABLE, clean_up(Catalog(config)))
    return entry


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


def _refuse_shrunken(inputs: Inputs, last: Entry, config: Config) -> None:
    for name in ("interactions", "items", "users"):
        if name in inputs.tallies and name in last.details["sources"]:
            now, before = inputs.tallies[name].read, last.details["sources"][name]["read"]
            if now < before * (1 - config.scoring.max_shrink):
                raise UserError(
                    f"{inputs.rows[name].path} has shrunk from {before:,} rows to {now:,} since the last run, as a "
                    "cut-off export does. If that is right, score once with --set scoring.max_shrink=1."
                )


def _stock(inputs: Inputs, shelf: Shelf, takes_new: bool) -> tuple[Stock, pa.Table]:
    """Today's items in the model's own order, and their places. One that has left the files is not offered."""
    today = inputs.items(inputs.visits)
    new = today["item_id"].filter(index_in(today["item_id"], shelf.item_ids) < 0)
    ids = pa.concat_arrays([shelf.item_ids, *new.chunks])
    rows = index_in(ids, today["item_id"])
    today = today.drop_columns("item_id").take(pa.array(rows, mask=rows < 0)).append_column("item_id", ids)
    allowed = today["eligible"].fill_null(False).to_numpy() & (takes_new | (np.arange(len(ids)) < len(shelf)))
    items = today.append_column("allowed", pa.array(allowed)).select(Stock.COLUMNS.names)
    return Stock(items, region_matrix(regions.edges(today), len(ids))), today.select(homes.PLACE)


def _wanted(inputs: Inputs) -> tuple[DataFrame, DataFrame | None]:
    """The visits and the places of the users who are to be scored."""
    visits, listed, subset = inputs.visits, inputs.users(), inputs.rows.get("scoring.users")
    if subset and listed is not None:
        return visits.join(subset.used, "user_id", "left_semi"), listed.join(subset.used, "user_id", "left_semi")
    return visits, listed


def _summarise(entry: Entry, table: Folder, deleted: list[str]) -> None:
    facts = entry.details
    lines = {
        "lists": f"{facts['users']:,} users, {facts['rows']:,} rows",
        "rows by source": ", ".join(f"{count:,} {name}" for name, count in facts.items() if name.startswith("from ")),
        "rejected rows": f"{sum(sum(source['rejected'].values()) for source in facts['sources'].values()):,}",
        "written to": table,
    }
    console.facts(
        f"Scored {facts['run_date']} with {entry.model_id}",
        lines | ({"cleaned up": ", ".join(deleted)} if deleted else {}),
    )
