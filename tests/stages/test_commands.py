import json
import shutil

import pandas as pd
import pytest

from ra_ngcf.api import Recommender
from ra_ngcf.config import loading
from tests.projects import command, finish


def test_every_job_runs_under_a_bare_spark_submit_quietly_and_on_loopback(copy):
    """And far from UTC. Training between them is the plain script; its launchers have tests of their own."""
    expected = copy.table("user_item_edges").sort_values(["user_id", "item_id"], ignore_index=True)
    shutil.rmtree(copy.folder / "lake")
    for launcher, *job in (
        ("spark-submit", "jobs/build_graph.py"),
        ("python", "jobs/train.py"),
        ("spark-submit", "jobs/build_item_models.py"),
        ("spark-submit", "jobs/evaluate.py"),
        ("spark-submit", "jobs/score.py", "--date", "2026-01-05"),
    ):
        process = copy.start(launcher, *job, env={"TZ": "Pacific/Kiritimati"})
        output, addresses = finish(process)
        assert process.returncode == 0, output
        assert addresses <= {"127.0.0.1"}
        assert " INFO " not in output
        assert " WARN " not in output
    pd.testing.assert_frame_equal(
        copy.table("user_item_edges").sort_values(["user_id", "item_id"], ignore_index=True), expected
    )
    assert len(copy.table("recommendations")) == 20 * expected.user_id.nunique()


def test_a_mistake_met_on_an_executor_is_one_message(project):
    (project.configure().folder / "visits.csv").write_text('user_id,item_id\na,"b\nc,d\n')
    result = command("run", "--config", project.file)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert "unclosed" in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (project.folder / "lake").exists()


@pytest.mark.parametrize(
    ("words", "remedy"), [(["train"], "build-graph"), (["evaluate"], "build-graph"), (["score"], "evaluate")]
)
def test_a_stage_out_of_order_names_the_one_before(project, words, remedy):
    result = command(*words, "--config", project.configure().file)
    assert result.exit_code == 1
    assert f"ra-ngcf {remedy}" in result.stderr


def test_recommend(published):
    def recommend(*words):
        return json.loads(command("recommend", *words, "--json", "--config", published.file).stdout)

    cities = pd.read_csv(published.folder / "shops.csv").set_index("item_id").city
    stored = published.table("recommendations").query("user_id == 'user-1'").sort_values("rank").item_id.tolist()
    assert [row["item_id"] for row in recommend("user-1")] == stored
    names = pd.read_csv(published.folder / "shops.csv").set_index("item_id")["name"]
    assert [row["name"] for row in recommend("user-1")] == names[stored].tolist()
    assert [each.item_id for each in Recommender(published.file).rank("user-1")] == stored  # one scoring path
    for user in ([], ["user-1"]):
        assert {cities[row["item_id"]] for row in recommend(*user, "--near", "55.93,-3.19")} == {"Edinburgh"}
    visited = cities.index[cities == "Madison"][:3]
    found = [row["item_id"] for row in recommend("--visited", ",".join(visited[:2]), "--visited", visited[2])]
    assert set(cities[found[:10]]) == {"Madison"}
    assert not set(found) & set(visited)
    for words, message in (
        (["nobody"], "No list"),
        (["--visited", "nothing"], "no item"),
        (["--near", "-112,33"], "swapped"),
    ):
        assert message in command("recommend", *words, "--config", published.file).stderr


def test_status_names_the_current_folders(published):
    output, model = command("status", "--config", published.file).stdout, published.catalog.published()
    assert f"{published.folder}/lake/builds/{model.build_id}" in output
    assert f"{published.folder}/lake/models/{model.model_id}" in output


def test_init_writes_a_config_that_loads(tmp_path):
    (tmp_path / "a: b.csv").write_text("Export\nCustomer;Shop ID;Stars\n1;2;3\n")
    (tmp_path / "shops.json").write_text('{"business_id": "2", "lat": 1, "lng": 2}\n')
    pd.DataFrame({"userId": [1], "zip": ["02210"]}).to_parquet(tmp_path / "people.parquet")
    words = [
        "init",
        *(tmp_path / name for name in ("people.parquet", "shops.json", "a: b.csv")),
        "--output",
        tmp_path / "c.yaml",
    ]
    assert command(*words).exit_code == 0
    config = loading.load(tmp_path / "c.yaml")
    assert config.interactions.path == str(tmp_path / "a: b.csv")
    assert config.interactions.columns == {"user_id": "Customer", "item_id": "Shop ID", "rating": "Stars"}
    assert (config.items.columns["longitude"], config.users.columns["postal_code"]) == ("lng", "zip")
    assert "exists already" in command(*words).stderr
