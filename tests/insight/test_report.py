import re
import shutil
from pathlib import Path

import pytest

import yoloprep
from tests.making import ROW, plain_files, write
from tests.systems import IS_WINDOWS
from yoloprep.cli.main import main

MARKUP = "<img src=http:x onerror=alert(1)>{{7*7}}'\"&amp;"
FILE_NAME = "{{7}}'&amp;" if IS_WINDOWS else MARKUP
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


def opened(browser, path):
    """At a phone's width. It must fit that, load nothing, and have whole pictures."""
    page, events = browser.new_page(viewport={"width": 360, "height": 700}), []
    for kind in ("console", "pageerror", "dialog", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto(path.as_uri())
    assert events == [page.url] and page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.evaluate("Promise.all([...document.querySelectorAll('image')].map(image => image.decode()))")
    return page


def test_the_audit_draws_the_label_and_the_prediction_and_treats_names_as_text(browser, tmp_path):
    files = plain_files(12) | {f"images/{FILE_NAME}.jpg": 20, f"labels/{FILE_NAME}.txt": "\n1 0.25 0.5 0.25 0.5"}
    yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=64, names=["cat", MARKUP])
    predictions = {f"{n}.txt": ROW.strip() + " 0.9" for n in range(12)} | {
        f"{FILE_NAME}.txt": "0 0.26 0.5 0.25 0.5 0.9"
    }
    options = ["--predictions", str(write(tmp_path / "run", predictions)), "-o", str(tmp_path / "audit.html")]
    assert main(["audit", str(tmp_path / "cache"), *options]) == 0
    card = opened(browser, tmp_path / "audit.html").locator(".suspects figure")
    assert all(text in card.inner_text() for text in ("Wrong class", MARKUP, f"labels/{FILE_NAME}.txt:2"))
    assert [card.locator(f"rect.{kind}").get_attribute("x") for kind in ("doubted", "predicted")] == ["8.0", "8.6"]


def test_small_boxes_by_class_and_size_and_the_odd_one_first(browser, tmp_path):
    """The images are 64 x 48, so a width of 0.004 is 2.6 px at 640, and 3.8 px at 960."""
    rows = "0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.004 0.02\n1 0.8 0.2 0.007 0.02\n"
    labels = {f"labels/{n}.txt": rows for n in range(12)} | {"labels/7.txt": rows + "0 0.5 0.9 0.02 0.02"}
    yoloprep.build(write(tmp_path / "data", plain_files(12) | labels), tmp_path / "cache", names="big,small")
    page = opened(browser, Path(yoloprep.report(tmp_path / "cache", tmp_path / "report.html")))
    assert page.locator("#small + div tr").last.inner_text().split()[:6] == ["small", "24", "100%", "50%", "0%", "0%"]
    assert page.locator(".shelf").last.locator("figure").first.inner_text().split() == ["10x", "smaller", "7.txt:4"]


def test_the_boxes_said_to_be_dropped_are_those_that_the_loader_drops(tmp_path):
    """They lie in the middle of whole images, so that no edge cuts them."""
    rows = "".join(f"0 0.5 {0.4 + n / 200} {n / 320} 0.2\n" for n in range(1, 31))
    files = plain_files(10) | {f"labels/{n}.txt": rows for n in range(10)}
    yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=64)
    page = Path(yoloprep.report(tmp_path / "cache", tmp_path / "report.html")).read_text("utf-8")
    said = int(re.search(r"drops about (\d+) of the 300 boxes", page)[1])
    loader = yoloprep.create_dataloader(tmp_path / "cache", augment=yoloprep.Augment(mosaic=0))
    kept = sum(len(batch.targets) for _ in range(100) for batch in loader) / 100
    assert said == pytest.approx(300 - kept, rel=0.04) and "never trains on 60." in page


def test_every_count_of_tiny_boxes_in_a_stretched_cache_is_of_what_the_model_sees(tmp_path):
    """The image is 64 x 48. At 320 px, the first box is 2.4 px high, but 3.2 px when stretched."""
    rows = "0 0.5 0.2 0.2 0.01\n0 0.5 0.5 0.005 0.2\n0 0.5 0.8 0.2 0.2\n0 0.2 0.8 0.2 0.2"
    cache = tmp_path / "cache"
    yoloprep.build(write(tmp_path / "data", {"a.jpg": 0, "a.txt": rows}), cache, img_size=320, resize="stretch")
    page = Path(yoloprep.report(cache, tmp_path / "report.html")).read_text("utf-8")
    first_bar = re.search(r'class="bars">\s*<div><small>(\d+)', page)[1]
    share_at_320 = re.search(r"All classes.*?(\d+)%", page, re.DOTALL)[1]
    assert (int(first_bar), int(share_at_320)) == (1, 25)
    assert yoloprep.anchors(cache, generations=0)["tiny_boxes"] == 1


def test_the_page_is_whole_offline_and_treats_names_as_text(browser, tmp_path):
    files = (
        plain_files(8, "train")
        | plain_files(2, "val", 7)
        | {
            f"images/train/{FILE_NAME}.jpg": 20,
            f"labels/train/{FILE_NAME}.txt": "1 0.9 0.5 0.4 0.5\n0 0.5 0.5 0.01 0.5",
            "labels/train/1.txt": "</li><script>alert(2)</script>",
            "images/train/2.jpg": b"",
        }
    )
    yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=64, names=["cat", MARKUP, "unused"])
    shutil.rmtree(tmp_path / "data")
    assert main(["report", str(tmp_path / "cache"), "-o", str(tmp_path / "report.html")]) == 0

    page = opened(browser, tmp_path / "report.html")
    assert (
        page.locator("#split-leak rect.label").count() == 2
        and "% from the top" in page.locator(".heat").last.text_content()
    )
    assert MARKUP in page.locator(".shelf h3").last.inner_text()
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
    assert FILE_NAME in page.locator("#box-clipped").inner_text()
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
    page = (tmp_path / "report.html").read_text("utf-8")
    assert len(page) < 4_000_000 and "class999" in page and "30,000" in page
