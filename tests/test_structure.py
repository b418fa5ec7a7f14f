import subprocess
import sys

from tests.projects import ROOT


def imported_by(code):
    listing = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    return {name.partition(".")[0] for name in listing.split()}


def test_training_and_evaluating_import_no_spark():
    imported = imported_by("import ra_ngcf.stages.train, ra_ngcf.stages.evaluate")
    assert "torch" in imported
    assert not imported & {"pyspark", "py4j", "sedona"}


def test_ranking_on_the_spot_imports_neither_spark_nor_torch():
    assert not imported_by("import ra_ngcf.api, ra_ngcf.bundles, ra_ngcf.stages.migrate") & {"pyspark", "torch"}


def test_help_and_config_errors_wait_for_no_heavy_import():
    assert not imported_by("import ra_ngcf.cli, ra_ngcf.config.loading") & {"numpy", "pyarrow", "pyspark", "torch"}


def test_the_configuration_page_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "docs" / "generate_configuration.py"], text=True)
    assert generated == (ROOT / "docs" / "configuration.md").read_text(), "run `make docs`"
