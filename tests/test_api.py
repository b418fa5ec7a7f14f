"""`fit` from frames, in a process that has a Spark session of its own."""

import gc
import json
import os
from pathlib import Path

import pandas as pd
import polars as pl
import psutil
import pytest
from IPython.core.interactiveshell import InteractiveShell
from pandas.testing import assert_frame_equal

from ra_ngcf.api import Recommender, fit
from ra_ngcf.errors import UserError
from tests.projects import FIRST, ROOT

SETTINGS = {"scoring": {"eligible": "is_open = 1"}, "train": {"max_epochs": 6}, "date": FIRST}


def jvms():
    return {
        each.pid
        for each in psutil.Process().children(recursive=True)
        if each.name() == "java" and each.status() != "zombie"
    }


def recall_of(metrics):
    """Apart, as `query` keeps its caller's variables alive."""
    return metrics.query("split == 'test' and scorer == 'blend' and metric == 'recall@20'").value.item()


def assert_lists_of_run(model, published):
    columns = ["user_id", "rank", "item_id", "reason"]
    assert_frame_equal(model.lists()[columns], published.lists(FIRST)[columns])
    assert model.rank("user-1") == Recommender(published.file).rank("user-1")


def test_pandas_and_polars_frames_give_the_lists_of_run_and_are_tracked(published, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits = pd.read_csv(published.folder / "visits.csv", parse_dates=["timestamp"], dtype={"user_id": "category"})
    shops, before = pl.scan_csv(published.folder / "shops.csv"), jvms()
    private = {
        "spark": {"conf": {"spark.hadoop.some.secret": "hunter2"}},
        "tracking": {"mlflow": "sqlite:///runs/mlflow.db"},
    }
    (tmp_path / "runs").mkdir()
    model = fit(visits.set_index("user_id"), items=shops, **SETTINGS, **private)
    assert_lists_of_run(model, published)
    assert jvms() == before
    assert model.model_id in model._repr_html_()
    assert "srcdoc" in model.report()._repr_html_()

    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("ra-ngcf").experiment_id])
    recall = recall_of(model.metrics())
    assert (run.data.tags["model_id"], run.data.params["train.max_epochs"]) == (model.model_id, "6")
    assert run.data.metrics["test/blend/recall_at_20"] == recall
    assert [point.step for point in client.get_metric_history(run.info.run_id, "train/holdout/loss")] == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert next(tmp_path.glob("runs/mlruns/**/report.html")).read_text() == model.report().html
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())

    lake = Path(model.config.lake)
    del model
    gc.collect()
    assert not lake.exists()


def test_a_spark_frame_and_a_table_stay_in_spark_and_leave_the_session_as_it_was(published, spark, tmp_path):
    visits = spark.read.csv(str(published.folder / "visits.csv"), header=True, inferSchema=True).cache()
    spark.read.csv(str(published.folder / "shops.csv"), header=True, inferSchema=True).createOrReplaceTempView("shops")
    spark.conf.set("spark.sql.ansi.enabled", "false")
    try:
        before = spark.conf.getAll
        model = fit(visits, items={"table": "shops"}, lake=tmp_path, **SETTINGS)
        assert spark.conf.getAll == before
    finally:
        spark.conf.set("spark.sql.ansi.enabled", "true")
    assert_lists_of_run(model, published)
    assert not (tmp_path / "inputs").exists()
    assert visits.storageLevel.useMemory
    assert [table.tableName for table in spark.sql("show tables in global_temp").collect()] == ["shops"]
    settings = {
        "lake": tmp_path,
        "interactions": {"table": "gone"},
        "items": {"table": "shops"},
        "scoring": SETTINGS["scoring"],
    }
    assert Recommender(settings).rank("user-1") == model.rank("user-1")


@pytest.mark.parametrize(
    ("visits", "settings", "message"),
    [
        ([1, 2], {}, "must be a pandas, Polars, Arrow or Spark frame"),
        (pd.DataFrame({"user_id": [], "item_id": []}), {}, "has no rows"),
        (pd.DataFrame({"who": [1, "a"], "item_id": [1, 2]}), {}, "has no column user_id"),
        (pd.DataFrame({"user_id": [1], "item_id": [1]}), {"scorin": {"k": 1}}, "did you mean scoring"),
        ({"table": "no_such_table"}, {}, "cannot read the table no_such_table"),
    ],
)
def test_a_mistake_is_named(spark, visits, settings, message):
    with pytest.raises(UserError, match=message):
        fit(visits, **settings)


def test_the_notebook_runs(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(os.environ, "IPYTHONDIR", str(tmp_path))
    cells = json.loads((ROOT / "docs" / "notebook.ipynb").read_text())["cells"]
    shell, shown = InteractiveShell.instance(), []
    shell.enable_gui = lambda gui=None: None  # a kernel has an event loop here
    for source in ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"):
        done = shell.run_cell(source)
        done.raise_error()
        shown.append(done.result)
    assert any("Backtest: nothing was published" in each._repr_html_() for each in shown if hasattr(each, "judged"))
    assert len(shown[-1].axes[0].texts) == 10
