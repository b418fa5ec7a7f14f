"""Real reports in a browser: at a desktop's width and a phone's, in the dark, and as a PDF."""

import io
import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from ra_ngcf.data.generate import generate
from ra_ngcf.stages.run import run
from tests.evaluation.test_gate import half_scrambled
from tests.projects import FIRST, Project

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on the PATH")

HOSTILE = "<script>document.title='run'</script>$x^$"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  for (const each of document.querySelectorAll("body :not(svg *, title)")) {
    const box = each.getBoundingClientRect(), card = each.closest("section, header")?.getBoundingClientRect();
    const isOutside = box.left < 0 || box.right > (card?.right ?? width) + 1;
    if (box.width && isOutside) faults.push("cut off: " + each.outerHTML.slice(0, 80));
    if (each.matches("td:first-child") && box.width < 70) faults.push("squeezed: " + each.innerText);
  }
  for (const text of document.querySelectorAll("svg text")) {
    const box = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
    if (box.height < 11) faults.push("tiny: " + text.textContent);
    if (box.left < frame.left || box.right > frame.right + 1) faults.push("cut off: " + text.textContent);
  }
  for (const chart of document.querySelectorAll("svg:not([aria-label])")) faults.push("no text alternative");
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


def newest_report(project):
    return max(project.folder.glob("lake/models/*/report.html"))


def opened(browser, report):
    """Checks what every report must keep to."""
    page, problems, requests = browser.new_page(), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(report).as_uri())
    backgrounds = set()
    for width, media, scheme in ((390, "screen", "dark"), (700, "print", "light"), (1280, "screen", "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media, color_scheme=scheme)
        assert page.evaluate(FAULTS) == [], width
        backgrounds.add(page.evaluate("getComputedStyle(document.querySelector('header')).backgroundColor"))
        for bar in page.locator(".bar").all()[:1]:
            assert bar.evaluate("bar => getComputedStyle(bar).borderTopWidth") == "9px"
    assert len(backgrounds) == 2
    printed = "".join("".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    assert all(
        "".join(heading.split()) in printed.replace("ﬁ", "fi") for heading in page.locator("h1, h2").all_inner_texts()
    )
    assert (problems, requests, page.locator("script").count()) == ([], [Path(report).as_uri()], 0)
    return page


def test_a_first_model_and_each_figure_of_its_first_screen(browser, published):
    page = opened(browser, newest_report(published))
    metrics = published.table("metrics").query("split == 'test'").pivot_table("value", "scorer", "metric")
    ours, simple = metrics.loc["blend"], metrics["found@20"][["popularity", "recent_popularity", "nearby"]]
    expected = {
        "status": "Published",
        "found": f"{ours['found@20']:,.0f}",
        "baseline": f"{simple.max():,.0f}",
        "users": f"{ours['users']:,.0f}",
        "visits": f"{ours['positives']:,.0f}",
        "with-a-hit": f"{ours['hit_rate@20']:.0%}",
    }
    assert {name: page.inner_text(f"#{name}").strip() for name in expected} == expected
    assert ours["found@20"] == pytest.approx(20 * ours["precision@20"] * ours["users"])
    assert float(page.inner_text("#ratio")) == pytest.approx(ours["found@20"] / simple.max(), abs=0.05)
    assert "popular nearby" in page.inner_text("h1")
    test_pairs = published.table("user_item_edges").query("split == 'test'")
    assert pd.Timestamp(page.inner_text("#from")).date() == test_pairs.timestamp.min().date()
    assert pd.Timestamp(page.inner_text("#to")).date() == test_pairs.timestamp.max().date()
    assert "Chicago" in page.inner_text("#groups") or "Phoenix" in page.inner_text("#groups")
    assert "°" not in page.inner_text("main")
    for name in ("training", "correlogram", "examples"):
        assert page.locator(f"#{name} svg :is(path, circle)").count() > 2, name


def test_a_second_model_and_a_refused_one(browser, copy, published):
    assert (
        copy.command("train", "--set", "seed=1").exit_code
        == copy.command("evaluate", "--no-publish", "--set", "lists.again.only_seen=true").exit_code
        == 0
    )
    page, metrics = (
        opened(browser, newest_report(copy)),
        copy.table("metrics").query("split == 'test' and metric == 'precision@20'"),
    )
    compared = metrics[metrics.scorer.isin(["blend", "popularity"])].sort_values(
        ["model_id", "scorer"], ascending=[False, True]
    )
    assert page.locator("#in-service b").all_inner_texts() == [f"{2000 * value:.0f}" for value in compared.value]
    assert page.inner_text("#status").strip() == "Not published"
    assert "The list again" in page.inner_text("#results")

    half_scrambled(pd.read_csv(copy.folder / "visits.csv")).to_csv(copy.folder / "visits.csv", index=False)
    assert copy.command("run").exit_code == 1
    page = opened(browser, newest_report(copy))
    assert "Refused" in page.inner_text("#status")
    assert "clearly worse than the model in service" in page.inner_text("h1")
    assert page.get_attribute("header", "class") == "bad"


def test_ratings_zip_areas_rejected_rows_and_hostile_text(browser, project):
    generate(project.folder, 4000, users=250, items=300)
    visits, shops = (pd.read_csv(project.folder / name) for name in ("visits.csv", "shops.csv"))
    ratings = (visits.index % 3 + 3).astype(str).where(visits.index % 500 > 0, "abc")
    visits.assign(user_id=visits.user_id.str.replace("user-", "<i>$a^$</i>"), rating=ratings).to_csv(
        project.folder / "visits.csv", index=False
    )
    shops.assign(zip=shops.city.str[:3], name=HOSTILE + shops["name"]).drop(columns="city")[5:].to_csv(
        project.folder / "shops.csv", index=False
    )
    project.write("users.csv", [("user_id", "zip"), *((f"<i>$a^$</i>{n}", "X1") for n in range(100))])
    project.write("codes.csv", [("zip", "name", "lat", "lon"), ("X1", HOSTILE, 41.9, -87.7)])
    files = {"items": {"path": "shops.csv"}, "users": {"path": "users.csv"}, "postal_codes": {"path": "codes.csv"}}
    run(project.configure(**files, regions={"kind": "zip"}, train={"max_epochs": 4}).config(), date(2026, 1, 1))
    page = opened(browser, newest_report(project))
    rmse = project.table("metrics").query("split == 'test' and metric == 'rmse'").value.item()
    assert page.inner_text("#rmse") == f"{rmse:.2f}"
    assert f"{HOSTILE} X1" in page.inner_text("#groups")
    assert "<i>$a^$</i>" in page.inner_text("#examples")
    assert page.locator("i").count() == 0
    assert "rating is not a number\t8" in page.inner_text("#data")
    assert "item file lacks" in page.inner_text("#data")


def test_data_with_no_places_and_its_backtest(browser, published, tmp_path):
    project = Project(tmp_path).configure(train={"max_epochs": 3})
    pd.read_csv(published.folder / "visits.csv")[::3].to_csv(tmp_path / "visits.csv", index=False)
    run(project.config(), FIRST)
    page = opened(browser, newest_report(project))
    assert page.locator(".map, #places, #correlogram").count() == 0
    assert project.command("backtest", "--date", "2025-10-31").exit_code == 0
    page = opened(browser, tmp_path / "backtest-2025-10-31.html")
    assert [page.inner_text(f"#{name}").strip() for name in ("status", "from", "to")] == [
        "Backtest: nothing was published",
        "1 November 2025",
        "30 November 2025",
    ]
