import signal

import pytest

from ra_ngcf.config import loading
from tests.projects import finish

SPACE = "model.dimensions: {low: 8, high: 16}\nmodel.fusion: [add, none]\n"


def test_it_stops_and_resumes_on_one_build_and_publishes_nothing(copy):
    (copy.folder / "space.yaml").write_text(SPACE)
    before, words = (
        len(copy.catalog.entries),
        ("tune", "--space", copy.folder / "space.yaml", "--set", "train.max_epochs=1"),
    )
    job = copy.start("ra-ngcf", *words, "--trials", 9)
    assert "with the config as it is" in job.stdout.readline()
    job.send_signal(signal.SIGINT)
    assert (finish(job) and job.returncode) == 130

    result = copy.command(*words, "--trials", 3)
    assert result.exit_code == 0, result.stderr
    assert "Resumed after 1 trial" in result.stderr
    assert (result.stderr.count("model.fusion"), "after 3 trial(s)" in result.stdout) == (2, True)
    assert len(list(copy.folder.glob("lake/tuning/*/builds/*"))) == 1
    assert len(copy.catalog.entries) == before
    tuned, best = loading.load(copy.folder / "tuned.yaml"), result.stdout.partition("the best trial")[2]
    assert (tuned.lake, tuned.scoring) == (copy.config().lake, copy.config().scoring)
    assert f"model.dimensions     {tuned.model.dimensions}\n" in best or tuned.model == copy.config().model


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("scoring.k: [5, 10]", "must be a dotted setting"),
        ("model.layer: [1]", "did you mean"),
        ("model.dropout: {low: 0, high: 2}", "less than 1"),
    ],
)
def test_a_mistake_in_the_space_is_found_before_any_trial(copy, space, message):
    (copy.folder / "space.yaml").write_text(space)
    assert message in copy.command("tune", "--space", copy.folder / "space.yaml").stderr
