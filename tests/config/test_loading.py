import pytest

from ra_ngcf.config.loading import load
from ra_ngcf.errors import UserError
from ra_ngcf.experiments import plan
from tests.projects import ROOT

CLEAN = "lake: lake\ninteractions:\n  path: café.csv\n  null_values: [007, no]\nscoring: {k: 5}\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "config.yaml").write_text(CLEAN, encoding="utf-8")
    return tmp_path / "config.yaml"


def test_paths_start_from_the_file_and_text_stays_text(file):
    config = load(file)
    assert config.interactions.path == str(file.parent / "café.csv")
    assert config.interactions.null_values == ["007", "no"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_as_windows_saves_it(file, encoding):
    clean = load(file)
    file.write_bytes(CLEAN.replace("\n", "\r\n").encode(encoding))
    assert load(file) == clean


def test_overrides(file):
    config = load(
        file, ["scoring.k=7", "regions.cell_meters=[100, 200]", "interactions.where='a' = b", "spark.conf.a.b=1"]
    )
    assert (config.scoring.k, config.regions.cell_meters) == (7, [100, 200])
    assert (config.interactions.where, config.spark.conf) == ("'a' = b", {"a.b": "1"})
    assert "conf" not in config.recorded()["spark"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scoring.max_distance=3", "did you mean scoring.max_distance_km"),
        ("itmes.path=x", "did you mean items"),
        *((f"interactions.timestamp_format={bad}", "dd.MM.yyyy") for bad in ("DD.MM.yyyy", "dd/mm/yyyy", "d.M.YYYY")),
        ("scoring.k=1001", "less than or equal to 1000"),
        ("regions.cell_meters=[1,2,3,4,5,6,7,8,9]", "at most 8"),
        ("model.operator=printed", "one region level"),
        ("interactions.columns.user=x", "none of user_id"),
        ("interactions.encoding=klingon", "not an encoding"),
        ("items=shops.csv", "takes keys and values"),
        ("scoring.k", "dotted.key=value"),
    ],
)
def test_a_mistake_is_named(file, override, message):
    with pytest.raises(UserError, match=message):
        load(file, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "keys and values"),
        ("lake: a\nlake: b", "line 2.*twice"),
        ("a:\n\tb: 1", "line 2"),
        ("lake: a", "interactions.path"),
    ],
)
def test_a_broken_file_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(UserError, match=message):
        load(file)


def test_the_files_in_conf_are_valid():
    configs = [load(file) for folder in ("conf", "conf/presets") for file in (ROOT / folder).glob("*.yaml")]
    plans = [plan.load(file, []) for file in (ROOT / "conf/experiments").glob("*.yaml")]
    assert len(configs) >= 5
    paper = load(ROOT / "conf/presets/ra-ngcf-paper.yaml")
    assert any(
        table.get("RA-NGCF") and table["RA-NGCF"].model == paper.model for each in plans for table in each.variants
    )
