import shutil
from datetime import date

import pytest
from playwright.sync_api import sync_playwright

from ra_ngcf.data.generate import generate
from ra_ngcf.stages.run import run

HOSTILE = "<script>document.title='run'</script>$x^$"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on the PATH")
def test_the_report_draws_offline_and_shows_users_text_as_text(project):
    generate(project.folder, 4000, users=250, items=300)
    visits = project.folder / "visits.csv"
    visits.write_text(visits.read_text().replace("user-", "<b>$a^$</b>"))
    project.write("users.csv", [("user_id", "zip"), *((f"<b>$a^$</b>{n}", "X1") for n in range(100))])
    project.write("codes.csv", [("zip", "name", "lat", "lon"), ("X1", HOSTILE, 41.9, -87.7)])
    files = {"items": {"path": "shops.csv"}, "users": {"path": "users.csv"}, "postal_codes": {"path": "codes.csv"}}
    run(project.configure(**files, train={"max_epochs": 4}).config(), date(2026, 1, 1))
    report = project.folder / "lake" / project.catalog.published().owner / "report.html"

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        problems, requests = [], []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert (problems, requests) == ([], [report.as_uri()])
        for name in ("training", "history", "recall_map", "users", "clusters", "correlogram", "regions"):
            box = page.locator(f"#{name} svg").evaluate(
                "svg => { const {width, height} = svg.getBBox(); return [width, height] }"
            )
            assert min(box) > 100, name
            assert page.locator(f"#{name} svg :is(path, image, use)").count() > 5, name
        assert "as many held-out visits" in page.inner_text("h1")
        assert HOSTILE in page.inner_text("main")
        assert "<b>$a^$</b>" in page.text_content("#users")
        assert page.locator("script, b").count() == 0
