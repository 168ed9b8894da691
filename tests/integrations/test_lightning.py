import os

from tests.conftest import ROOT
from tests.making import plain_files, run_python, write
from tests.systems import needs_fork


@needs_fork
def test_two_ranks_validation_exact_resuming_and_the_example(home, tmp_path):
    source = write(tmp_path / "data", plain_files(22, "train") | plain_files(9, "val", 22))
    done = run_python(
        "-m", "tests.integrations.lightning_runs", source, tmp_path, env=os.environ | {"PYTHONPATH": ROOT}
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "val_loss" in done.stdout
    assert len(list(home.glob("data-*/160/manifest.json"))) == 1
