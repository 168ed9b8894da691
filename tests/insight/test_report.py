import shutil

import pytest

import yoloprep
from tests.making import ROW, plain_files, write
from yoloprep.cli.main import main

MARKUP = "<img src=http:x onerror=alert(1)>{{7*7}}'\"&amp;"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND"]
        )


def test_the_page_is_whole_offline_and_treats_names_as_text(browser, tmp_path):
    files = (
        plain_files(8, "train")
        | plain_files(2, "val", 7)
        | {
            f"images/train/{MARKUP}.jpg": 20,
            f"labels/train/{MARKUP}.txt": "1 0.9 0.5 0.4 0.5\n0 0.5 0.5 0.01 0.5",
            "labels/train/1.txt": "</li><script>alert(2)</script>",
            "images/train/2.jpg": b"",
        }
    )
    yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=64, names=["cat", MARKUP, "unused"])
    shutil.rmtree(tmp_path / "data")
    assert main(["report", str(tmp_path / "cache"), "-o", str(tmp_path / "report.html")]) == 0

    page, events = browser.new_page(), []
    for kind in ("console", "pageerror", "dialog", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto((tmp_path / "report.html").as_uri())
    assert events == [page.url] and page.locator("script").count() == 0 and page.locator("img").count() == 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    concerns = page.locator(".concerns").inner_text()
    assert page.locator("h2").first.inner_text() == "Needs attention" and concerns.startswith("rejected")
    for text in (
        f"1 class missing from val: {MARKUP}",
        "1 class with no box in train: unused",
        "1 box with a side under 3 px",
        "twin in train",
    ):
        assert text in concerns
    assert page.locator("#split-leak image").count() == 2 and page.locator("#label-malformed image").count() == 1
    assert MARKUP in page.locator("#box-clipped").inner_text()
    widths = [float(page.locator(f"#box-clipped rect.{kind}").get_attribute("width")) for kind in ("before", "after")]
    assert widths == [25.6, 19.2]


def test_a_thousand_classes_and_many_findings_stay_small(tmp_path):
    rows = "".join(f"{n} 0.9 0.5 0.4 0.5\n" for n in range(1000))
    yoloprep.build(
        write(tmp_path / "data", plain_files(30) | {f"labels/{n}.txt": rows + ROW * 2 for n in range(30)}),
        tmp_path / "cache",
        img_size=64,
    )
    yoloprep.report(tmp_path / "cache", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 500_000 and "class999" in page and "30,000" in page
