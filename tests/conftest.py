import os
import shutil
from pathlib import Path

# The test processes share the cores, so threads would wait on each other. BLAS reads this as NumPy loads.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from ra_ngcf.core import allocator
from tests.projects import FIRST, QUICK_JVM, Project

allocator.limit_spinning()  # as the commands do
allocator.collect_seldom()
os.environ["SPARK_SUBMIT_OPTS"] = QUICK_JVM
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spark():
    from ra_ngcf.config.settings import Config
    from ra_ngcf.spark.session import session

    quick = {"spark.sql.codegen.factoryMode": "NO_CODEGEN"}
    return session(Config(lake="unused", interactions={"path": __file__}, spark={"memory": "3g", "conf": quick}))


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    return folder


@pytest.fixture
def project(tmp_path, spark):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def published(tmp_path_factory, spark):
    """Generated visits, run to the end. Tests that change anything take `copy`."""
    from ra_ngcf.data.generate import generate
    from ra_ngcf.stages.run import run

    project = Project(tmp_path_factory.mktemp("published"))
    generate(project.folder, 12_000, users=1001, items=600)
    project.configure(items={"path": "shops.csv"}, scoring={"eligible": "is_open = 1"}, train={"max_epochs": 6})
    run(project.config(), FIRST)
    return project


@pytest.fixture
def copy(published, tmp_path):
    return Project(shutil.copytree(published.folder, tmp_path / "copy"))
