"""The docs' examples run, print what the docs say, and their links lead somewhere.

Blocks marked `python` and `sh` run on a small dataset. Those marked `console` also show their output, in which ...
stands for any text. Those marked `text` are not run: they are slow, or need a cloud, a download or other data.
"""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import yoloprep
from tests.conftest import ROOT
from tests.making import plain_files, write
from tests.tools import reference
from yoloprep.cli.main import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(python|sh)", page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    files = plain_files(20, "train") | plain_files(4, "val", 20) | {"data.yaml": "train: images/train\nval: images/val"}
    monkeypatch.chdir(write(tmp_path, files))
    yoloprep.build("data.yaml", "cache", img_size=64)
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^yoloprep (.*)", code, re.MULTILINE) if language == "sh" else []:
            assert main(shlex.split(line, comments=True)) == 0, line


def assert_prints_as_shown(page, capsys):
    """Runs the page's `console` blocks in the current folder, which the page leaves out of its paths."""
    blocks = re.findall(r"```console\n\$ yoloprep (.*?)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for command, shown in blocks:
        assert main(shlex.split(command)) == 0, command
        printed = capsys.readouterr().out.replace(f"{Path.cwd().as_posix()}/", "")
        shown = re.sub(r"-> \d+ rows", "-> ... rows", shown)  # how much of a cut JPEG is left depends on its encoder
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"Update {page.name}. {command} now prints:\n{printed}"


def test_the_readme_shows_what_check_prints(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/demo.py"))["make_dataset"](Path("demo/dataset"))
    assert_prints_as_shown(ROOT / "README.md", capsys)


def test_the_walkthrough_shows_what_its_commands_print(copy_of, monkeypatch, capsys):
    export = copy_of("labelme-nuts")
    monkeypatch.chdir(export.rename(export.with_name("nuts")).parent)
    assert_prints_as_shown(ROOT / "docs/walkthrough.md", capsys)


def test_the_reference_is_current():
    is_current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    assert is_current, f"docs/reference.md is out of date. Write it again with: {reference.COMMAND}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| \[.*\]\(docs/(.*)\)", readme, re.MULTILINE)) == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in [
                heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            ]
