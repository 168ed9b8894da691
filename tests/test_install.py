"""The main job, from an installed copy outside the checkout. Dependencies come from this environment."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import ROOT
from tests.making import run_python


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(tmp_path, source):
    project = tmp_path / "project"
    shutil.copytree(ROOT / "yoloprep", project / "yoloprep", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    if source == "git":
        for command in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm."],
        ):
            subprocess.run(["git", *command], cwd=project, check=True)
        requirement = f"git+{project.as_uri()}"
    else:
        run_python("-m", "build", "--wheel", "--no-isolation", project).check_returncode()
        requirement = next(project.glob("dist/*.whl"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    run_python("-m", "pip", "install", *options, requirement).check_returncode()

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = run_python("-c", "import yoloprep; print(yoloprep.__file__)", cwd=tmp_path, env=environment)
    assert where.stdout.startswith(str(tmp_path / "site"))
    data_files = [path.relative_to(ROOT) for kind in ("pyi", "html") for path in ROOT.glob(f"yoloprep/**/*.{kind}")]
    assert all((tmp_path / "site" / path).exists() for path in data_files)
    if source == "git":  # the same files, and the demo would spend most of its time compiling them again
        return
    done = run_python(shutil.copy(ROOT / "examples/demo.py", tmp_path), cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert "An epoch of 94 augmented images" in done.stdout and "label-malformed" in done.stdout
    assert (tmp_path / "demo/batch.png").stat().st_size > 100_000
