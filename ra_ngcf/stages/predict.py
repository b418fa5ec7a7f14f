"""`predict`: ratings for given pairs, from all the ratings in the published model's build."""

import sys
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from ra_ngcf.config.settings import Config, Pairs
from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.export import as_csv
from ra_ngcf.errors import UserError, printable
from ra_ngcf.ingest import clean
from ra_ngcf.ingest.read import read
from ra_ngcf.ingest.tally import tally
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.models import ratings
from ra_ngcf.models.locations import Locations
from ra_ngcf.spark.session import session


def predict(config: Config, path: str, output: Path | None) -> None:
    catalog = Catalog(config)
    model = catalog.serving()
    view, item_models = View(catalog.build_of(model), FULL), catalog.parents(model)[1]
    if view.liked_from is None or view.build.facts.mean_rating[FULL] is None:
        raise UserError("The published model's interactions have no ratings, so there are none to predict.")
    rows = clean.clean("pairs", read(session(config), Pairs(path=path)))
    tally(rows, max_rejected_share=0)
    pairs, histories = rows.used.select("user_id", "item_id").toArrow(), view.histories()

    settings = item_models.config.neighbors
    partitions = Locations.read(item_models.folder, FULL).partitions(
        histories, settings.partitioning, item_models.config.seed
    )
    users = index_in(pairs["user_id"], histories.table["user_id"])
    items = index_in(pairs["item_id"], view.items["item_id"])
    found = ratings.predict(settings.predictor, histories.rated, partitions, users, items)
    table = pairs.append_column("prediction", pa.array(found.values.round(4)))
    table = table.append_column("covered", pa.array(found.covered & (users >= 0) & (items >= 0)))
    if not output:
        text = as_csv(table)
        sys.stdout.write("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)
    elif output.suffix == ".parquet":
        parquet.write_table(table, output)
    else:
        output.write_text(as_csv(table), encoding="utf-8")
