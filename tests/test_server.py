"""`ra-ngcf serve`, as a process of its own."""

import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ra_ngcf.api import Recommender
from ra_ngcf.lake.records import Evaluation
from tests.projects import Project, listening


@pytest.fixture(scope="module")
def served(published, tmp_path_factory):
    project = Project(shutil.copytree(published.folder, tmp_path_factory.mktemp("served") / "copy"))
    server = project.start("ra-ngcf", "serve", "--port", 0)
    try:
        address = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
        with httpx.Client(base_url=address, trust_env=False, timeout=30) as client:
            yield project, client, server
    finally:
        server.kill()


def test_it_answers_as_the_recommender_does_on_loopback_only(served):
    project, client, server = served
    recommender = Recommender(project.file)
    answer = client.get("/recommend?user_id=user-1&near=41.88,-87.72&visited=shop-1,nothing&exclude=shop-2&k=3").json()
    expected = recommender.rank("user-1", ["shop-1"], (41.88, -87.72), 3, exclude=["shop-2"])
    assert [(each["item_id"], each["distance_km"]) for each in answer["items"]] == [
        (e.item_id, e.distance_km) for e in expected
    ]
    assert (answer["model_id"], answer["unknown_items"]) == (client.get("/health").json()["model_id"], ["nothing"])
    similar = client.get("/similar?item_id=shop-3&k=2").json()["items"]
    assert [each["item_id"] for each in similar] == [each.item_id for each in recommender.similar("shop-3", 2)]
    assert set(client.get("/openapi.json").json()["paths"]) == {"/recommend", "/similar", "/health"}
    assert listening(server.pid) == {"127.0.0.1"}
    assert client.get("/health", headers={"host": "elsewhere.invalid"}).status_code == 400


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/recommend?k=5000", 422, "k:"),
        ("/recommend?user=1", 422, "user:"),
        ("/recommend?near=95,0", 400, "swapped"),
        ("/recommend?near=nan,0", 400, "not a latitude"),
        ("/recommend?list=tea", 404, "no list"),
        ("/recommend?visited=" + ",".join(map(str, range(1001))), 400, "at most 1,000"),
        ("/similar?item_id=<b>", 404, "no item '<b>'"),
        ("/docs", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_are_typed(served, path, status, message):
    answer = served[1].get(path)
    assert (answer.status_code, answer.json()["error"]) == (status, "not_found" if status == 404 else "bad_request")
    assert message in answer.json()["message"]


def test_it_follows_a_new_model_without_dropping_a_request(served):
    project, client, _ = served
    old, done = project.catalog.latest(Evaluation), threading.Event()

    def ask(user):
        answers = []
        while not done.wait(0.02):
            answers.append(client.get(f"/recommend?user_id=user-{user}").raise_for_status().json())
        return answers

    with ThreadPoolExecutor(8) as threads:
        asking = threads.map(ask, range(8))
        try:
            again = project.catalog.lake / "models/again/evaluation"
            shutil.copytree(old.folder.location, again.location)
            project.catalog.add(old.facts, again, old.build_id, "again")
            assert project.command("publish", "again").exit_code == 0
            deadline = time.monotonic() + 30
            while client.get("/health").json()["model_id"] != "again" and time.monotonic() < deadline:
                time.sleep(0.1)
            time.sleep(0.2)
        finally:
            done.set()
        answers = [answer for own in asking for answer in own]
    assert {answer["model_id"] for answer in answers} == {old.model_id, "again"}
    assert {len(answer["items"]) for answer in answers} == {20}
