"""Changes to a copy of the package, as a developer would make them, against a lake that is already there."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import ra_ngcf
from ra_ngcf import bundles
from tests.projects import ACTIVATED, ROOT


class Checkout:
    def __init__(self, folder, project):
        self.package, self.project = shutil.copytree(ra_ngcf.__path__[0], folder / "ra_ngcf"), project

    def edit(self, name, old, new):
        text = (self.package / name).read_text()
        assert old in text
        (self.package / name).write_text(text.replace(old, new))

    def run(self, *words):
        command = [sys.executable, "-m", "ra_ngcf", *words, "--config", self.project.file]
        done = subprocess.run(command, cwd=self.package.parent, env=ACTIVATED, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture
def checkout(tmp_path, copy):
    return Checkout(tmp_path / "code", copy)


LIVE = ("recommend", "user-1", "--near", "41.88,-87.72", "--json")


def test_the_manuals_new_feature_is_one_file_and_one_line(checkout, copy):
    manual = (ROOT / "docs" / "architecture.md").read_text()
    name, code = re.search(r"```python\n# ra_ngcf/(features/\w+\.py)\n(.*?)```", manual, re.DOTALL).groups()
    (checkout.package / name).write_text(code)
    checkout.edit(
        "pipeline.py", "        GeographyFeatures(),\n", "        GeographyFeatures(),\n        NameFeatures(),\n"
    )
    checkout.edit("pipeline.py", "\nNEW_ITEMS =", "\nfrom ra_ngcf.features.names import NameFeatures\nNEW_ITEMS =")
    assert checkout.run(*LIVE).stdout == copy.command(*LIVE).stdout  # the published model does not have it
    checkout.run("evaluate")
    model = copy.catalog.published()
    assert "names" in model.folder.read_json("manifest")["new_items"]["families"]
    assert "the length of its name" in (copy.folder / "lake" / model.owner / "report.html").read_text()
    assert len(json.loads(checkout.run(*LIVE).stdout)) == 20
    assert not bundles.is_current(model.folder)  # to code that lacks the feature


def test_changed_constants_leave_a_published_models_lists_alone_and_a_new_version_refits_it(checkout, copy):
    before = copy.command(*LIVE).stdout
    checkout.edit("pipeline.py", "GraphTop(count=170)", "GraphTop(count=3)")
    checkout.edit("features/geography.py", "(0.25, 2.0, 16.0)", "(9.0, 90.0, 900.0)")
    checkout.edit("data/user_batch.py", "longest: int = 1000", "longest: int = 1")
    assert checkout.run(*LIVE).stdout == before
    checkout.edit("features/geography.py", '"geography", 3', '"geography", 99')
    refitted = checkout.run(*LIVE)
    assert "Refitting its ranker" in refitted.stderr
    assert "item models" not in refitted.stderr
    assert refitted.stdout != before
