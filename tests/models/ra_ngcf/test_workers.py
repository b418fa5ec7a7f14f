"""Real Horovod workers, launched in each of the three ways."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from ra_ngcf.errors import UserError
from ra_ngcf.lake.records import Training
from ra_ngcf.models.ra_ngcf import resources
from ra_ngcf.stages.launch import launch
from tests.projects import ACTIVATED, Project, finish, listening

# With dropout, several groups of negatives, and the default three region levels.
EXACT = [
    "train.precision=float32",
    "train.max_epochs=4",
    "train.learning_rate=0.003",
    "train.negatives=128",
    "model.dropout=0.1",
]


def flags(*settings):
    return [word for setting in (*EXACT, *settings) for word in ("--set", setting)]


def result(project):
    """The newest model's losses and vectors."""
    entry = project.catalog.latest(Training)
    users = project.table("user_vectors", entry.folder).sort_values(["view", "user_id"])
    losses = [point["loss"] for fit in entry.facts.fits.values() for point in fit.curve]
    return entry, np.array(losses), np.stack(users.vector), entry.folder.read_arrays("full")["vectors"]


def assert_same_model(project, expected, workers):
    entry, *found = result(project)
    assert entry.facts.workers == workers
    assert entry.model_id != expected[0].model_id
    for ours, theirs in zip(found, expected[1:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.fixture(scope="module")
def alone(published, tmp_path_factory):
    project = Project(shutil.copytree(published.folder, tmp_path_factory.mktemp("alone") / "copy"))
    launch(project.config(*EXACT))
    return result(project)


@pytest.mark.parametrize(
    ("workers", "command"),
    [(2, ["horovodrun", "-np", 2, "python", "jobs/train.py"]), (3, ["ra-ngcf", "train", "--workers", 3])],
)
def test_any_number_of_workers_trains_the_same_model_on_loopback_only(copy, alone, workers, command):
    process = copy.start(*command, *flags(), env={"JAVA_HOME": "/no/java/here"})
    output, addresses = finish(process)
    assert process.returncode == 0, output
    assert addresses == {"127.0.0.1"}
    assert_same_model(copy, alone, workers)


def test_on_sparks_executors(copy, alone):
    from concurrent.futures import ThreadPoolExecutor

    def watch():
        while not done:
            addresses.update(listening(os.getpid()))
            time.sleep(0.3)

    addresses, done = set(), False
    with ThreadPoolExecutor() as threads:
        threads.submit(watch)
        try:
            launch(copy.config(*EXACT, "train.workers=2", "train.launcher=spark"))
        finally:
            done = True
    assert addresses == {"127.0.0.1"}
    assert_same_model(copy, alone, 2)


@pytest.fixture
def two_hosts(tmp_path):
    """Two network namespaces joined by a cable, and an `ssh` that steps from the first into the second."""
    names = [f"ra-ngcf-{os.getpid()}-{host}" for host in (1, 2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("network namespaces cannot be made here")
    try:
        steps = [f"netns add {names[1]}", f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}"]
        for host, name in enumerate(names, 1):
            steps += [
                f"-n {name} {step}"
                for step in (f"addr add 10.77.0.{host}/24 dev cable", "link set cable up", "link set lo up")
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        (tmp_path / "ssh").write_text(f'#!/bin/sh\nfor last; do :; done\nexec ip netns exec {names[1]} sh -c "$last"\n')
        (tmp_path / "ssh").chmod(0o755)
        yield ["ip", "netns", "exec", names[0]], {"PATH": f"{tmp_path}:{ACTIVATED['PATH']}", "OMP_NUM_THREADS": "1"}
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_across_two_hosts(copy, alone, two_hosts):
    enter, env = two_hosts
    hosts = ["-H", "10.77.0.1:1,10.77.0.2:1", "--network-interfaces", "cable", "--disable-cache"]
    process = copy.start(*enter, "horovodrun", "-np", 2, *hosts, sys.executable, "jobs/train.py", *flags(), env=env)
    output, _ = finish(process)
    assert process.returncode == 0, output
    assert_same_model(copy, alone, 2)


def test_a_killed_worker_ends_the_job_and_the_rerun_resumes_with_other_workers(copy, alone, capsys):
    before = len(copy.catalog.entries)
    process = copy.start("ra-ngcf", "train", "--workers", 2, *flags("train.checkpoint_seconds=0"))
    while not any(copy.folder.glob("lake/checkpoints/*/holdout/manifest.json")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)
    workers = [
        p for p in psutil.Process(process.pid).children(recursive=True) if p.environ().get("HOROVOD_RANK") == "1"
    ]
    workers[-1].kill()
    output, _ = finish(process, timeout=60)
    assert process.returncode == 1
    assert "worker died" in output
    assert len(copy.catalog.entries) == before

    launch(copy.config(*EXACT, "seed=1", "train.max_epochs=1"))
    assert "resumed" not in capsys.readouterr().err
    launch(copy.config(*EXACT))
    assert "resumed after epoch" in capsys.readouterr().err
    assert_same_model(copy, alone, 1)
    assert not any(copy.folder.glob("lake/checkpoints/*"))


def test_one_worker_raising_ends_them_all(copy, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, sys\nfrom ra_ngcf.cli import app\nfrom ra_ngcf.models.ra_ngcf.loop import Trainer\n"
        "if os.environ['HOROVOD_RANK'] == '1':\n    del Trainer.validate\napp(['train', *sys.argv[1:]])\n"
    )
    before, process = len(copy.catalog.entries), copy.start("horovodrun", "-np", 2, "python", tmp_path / "job.py")
    assert "no attribute 'validate'" in finish(process, timeout=60)[0]
    assert (process.returncode, len(copy.catalog.entries)) == (1, before)


def test_fewer_users_than_workers(project):
    from ra_ngcf.stages.build_graph import build_graph

    project.configure().write("visits.csv", [("user_id", "item_id"), ("a", "x"), ("a", "y")])
    build_graph(project.config())
    launch(project.config(*EXACT))
    expected = result(project)
    launch(project.config(*EXACT, "train.workers=2"))
    assert_same_model(project, expected, 2)


def test_too_little_memory_is_refused_before_training(copy, monkeypatch):
    monkeypatch.setattr(resources, "_host_memory", lambda: 10**6)
    with pytest.raises(UserError, match=r"Training needs about.*Add workers"):
        launch(copy.config("train.device=cpu"))


def test_without_horovod_one_worker_trains_and_more_say_how_to_get_it(copy, monkeypatch):
    monkeypatch.setitem(sys.modules, "horovod", None)
    launch(copy.config("train.max_epochs=1"))
    assert len(copy.catalog.all(Training)) == 2
    with pytest.raises(UserError, match="make setup"):
        launch(copy.config("train.workers=2"))


def test_elastic_mode_is_refused():
    done = subprocess.run(
        ["horovodrun", "-np", "2", "--min-num-proc", "1", "true"], env=ACTIVATED, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "CVE-2024-10190" in done.stderr
