"""The examples of the first two pages, as they are printed, on a generated log."""

import re
import shlex
import subprocess

import pytest

from ra_ngcf.config import loading
from ra_ngcf.data.generate import generate
from tests.projects import ROOT, command

PAGES = "".join((ROOT / page).read_text() for page in ("README.md", "docs/getting-started.md"))


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES, re.DOTALL)


def shell_lines():
    return list(dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in "".join(blocks("sh")).splitlines()))


@pytest.fixture
def folder(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate(tmp_path, 2000, categories=True)
    (tmp_path / "visits.csv").rename("orders.csv")
    return tmp_path


def test_the_commands_and_the_config(folder):
    for program, *words in shell_lines():
        if program == "ra-ngcf":
            done = command(*words)
            assert done.exit_code == 0, (words, done.stderr)
            assert done.stdout or done.stderr
            assert words[0] != "recommend" or done.stdout.count("shop-") == 20
    (config,) = blocks("yaml")
    (folder / "config.yaml").write_text(config)
    assert loading.load(folder / "config.yaml").scoring.max_distance_km == 25
    assert command("score").exit_code == 0


def test_the_python(folder, capsys):
    (example,) = blocks("python")
    exec(example, {})
    assert all(re.search(r" \d+\.\d+ \w", line) for line in capsys.readouterr().out.splitlines()[-5:])


def test_the_demo(folder):
    """The other lines that are not ra-ngcf's are what runs these tests."""
    others = {" ".join(words) for words in shell_lines() if words[0] != "ra-ngcf"}
    assert others == {"make demo", "make setup", "make test", "source .venv/bin/activate"}
    recipe = subprocess.run(
        ["make", "-sn", "-o", "setup", "demo"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    shown = command(*recipe.stdout.split()[1:]).stdout
    assert all(title in shown for title in ("New places", "`coffee`", "`again`", "Near them", " km", "report.html"))
