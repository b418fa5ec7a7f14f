"""`predict`: ratings for given pairs, from all the ratings in the published model's build."""

import sys
from pathlib import Path

from pyarrow import compute, parquet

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
from ra_ngcf.models import rating_jobs
from ra_ngcf.models.base import TrainingData
from ra_ngcf.spark.executors import SparkExecutors
from ra_ngcf.spark.session import session
from ra_ngcf.spark.user_ranges import user_key


def predict(config: Config, path: str, output: Path | None) -> None:
    catalog = Catalog(config)
    model = catalog.serving()
    view, item_models = View(catalog.build_of(model), FULL), catalog.parents(model)[1]
    if view.liked_from is None or view.build.facts.mean_rating[FULL] is None:
        raise UserError("The published model's interactions have no ratings, so there are none to predict.")
    spark = session(config)
    rows = clean.clean("pairs", read(spark, Pairs(path=path)))
    tally(rows, max_rejected_share=0)
    pairs = rows.used.select("user_id", "item_id", user_key()).toArrow()
    pairs = pairs.append_column("item_index", [index_in(pairs["item_id"], view.items["item_id"])])
    data = TrainingData(View(view.build, FULL), item_models.config, item_models.folder)
    found = rating_jobs.predicted(data, SparkExecutors(spark), pairs)
    table = found.select(["user_id", "item_id"]).append_column("prediction", compute.round(found["prediction"], 4))
    table = table.append_column("covered", compute.and_(found["covered"], found["known"]))
    if not output:
        text = as_csv(table)
        sys.stdout.write("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)
    elif output.suffix == ".parquet":
        parquet.write_table(table, output)
    else:
        output.write_text(as_csv(table), encoding="utf-8")
