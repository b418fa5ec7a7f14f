"""Lakes and inputs on each kind of store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import CommitFailedError

from ra_ngcf.errors import UserError
from ra_ngcf.ingest import files
from ra_ngcf.lake import storage
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.schemas import SCHEMAS
from tests.lake import emulators
from tests.lake.emulators import REGION, SECRET
from tests.lake.test_commits import TABLE, commit, held
from tests.projects import FIRST, Project, assert_same_results, finish

STORES = {"s3": emulators.on_s3, "gcs": emulators.on_gcs, "azure": emulators.on_azure, "hdfs": emulators.on_hdfs}


@pytest.mark.parametrize("name", STORES)
def test_files_tables_and_overlapping_commits(name, tmp_path, monkeypatch):
    with STORES[name](tmp_path, monkeypatch) as root:
        lake = Folder(f"{root}/lake")
        storage.refuse_unsafe(lake.location)
        for content in (b"old", b"new"):
            (lake / "in/day=1").write_bytes("a.csv", content)
        assert [(file.location, file.head(9)) for file in files.find(f"{lake}/in/*/*.csv")] == [
            (f"{lake}/in/day=1/a.csv", b"new")
        ]
        (lake / "model").write_arrays("state", {"numbers": np.arange(9)})
        assert (lake / "model").on_this_host(tmp_path).read_arrays("state", mapped=True)["numbers"].sum() == 36
        for _ in range(2):
            (lake / "model").delete()
        assert not (lake / "model").children()

        lake.create(TABLE)
        stale = [lake.delta(TABLE) for _ in range(2)]
        commit(lake, "2026-01-01", "first")
        commit(lake, "2026-01-02", "second", stale[0])
        with pytest.raises(CommitFailedError):
            commit(lake, "2026-01-01", "loser", stale[1])
        assert held(lake) == [("2026-01-01", "first"), ("2026-01-02", "second")]

        rows = [pa.Table.from_pylist([{"kind": str(number)}], SCHEMAS["catalog"]) for number in range(8)]
        lake.create("catalog")
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda row: lake.append("catalog", row), rows))
        assert sorted(lake.read("catalog")["kind"].to_pylist()) == list("01234567")


def test_a_store_that_cannot_keep_commits_apart_is_refused(project, tmp_path, monkeypatch):
    project.configure().write("visits.csv", [("user_id", "item_id"), ("a", "x")])
    assert (
        "not a store on which commits are known" in project.command("run", "--set", "lake=ftp://127.0.0.1/lake").stderr
    )
    with emulators.on_gcs(tmp_path, monkeypatch, conditional=False) as root:
        with pytest.raises(UserError, match="ignores conditional writes"):
            storage.refuse_unsafe(f"{root}/lake")
        assert "ignores conditional writes" in project.command("run", "--set", f"lake={root}/lake").stderr
        assert not Folder(root).children(recursive=True)


@pytest.mark.parametrize("name", ["s3", "gcs"])
def test_the_whole_pipeline(name, published, tmp_path, monkeypatch):
    """On S3 the items are a Delta table, which Spark reads by its own connector."""
    with STORES[name](tmp_path, monkeypatch) as root:
        project, inputs = Project(tmp_path), Folder(f"{root}/in")
        inputs.write_bytes("visits.csv", (published.folder / "visits.csv").read_bytes())
        if name == "s3":
            shops = pd.read_csv(published.folder / "shops.csv")
            write_deltalake(f"{inputs}/shops.csv", shops, storage_options=storage.delta_options(root))
            monkeypatch.setenv(emulators.s3.FOUND_REGIONS, "{}")
        else:
            inputs.write_bytes("shops.csv", (published.folder / "shops.csv").read_bytes())
        project.file.write_text(
            published.file.read_text().replace("path: ", f"path: {inputs}/").replace("lake: ", f"lake: {root}/")
        )

        job = project.start("ra-ngcf", "run", "--date", FIRST, env={"RA_NGCF_SPARK_LOG": "info"})
        output, addresses = finish(job)
        assert job.returncode == 0, output[-3000:]
        assert addresses == {"127.0.0.1"}
        if name == "s3":
            assert storage.locate(root)[0].region == storage.delta_options(root)["AWS_REGION"] == REGION
            assert storage.spark_options([root])["spark.hadoop.fs.s3a.bucket.bucket.endpoint.region"] == REGION
        assert_same_results(project, published)
        store, stored = (
            storage.locate(root)[0],
            [file.path for file in Folder(root).children(recursive=True) if file.is_file],
        )
        assert sum(path.endswith("report.html") for path in stored) == 1
        assert not [path for path in stored if SECRET.encode() in store.open_input_file(path).read()]
        assert SECRET not in output + project.table("catalog").to_csv()
