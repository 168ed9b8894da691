"""`yoloprep yolo`, and what a model that we fed does by default."""

import pytest

from tests.making import painted_dataset, snapshot, write
from yoloprep.cli.main import main

QUICK = ["imgsz=64", "batch=8", "amp=False", "plots=False", "device=cpu"]


@pytest.fixture
def data(peer, home, tmp_path):
    files = {"data.yaml": "train: images\nval: images\nnames: [r, g, b]"}
    return write(painted_dataset(tmp_path / "my data", 16), files) / "data.yaml"


@pytest.fixture
def epochs_fed(monkeypatch):
    """Of each training batch of ours. Epoch 1 is interrupted the first time, and epoch 2 too."""
    from yoloprep.integrations.ultralytics import Trainer

    seen = []
    stops = [1, 2]
    preprocess = Trainer.preprocess_batch

    def watched(trainer, batch):
        if trainer.epoch in stops:
            stops.remove(trainer.epoch)
            raise KeyboardInterrupt
        seen.append(trainer.epoch)
        return preprocess(trainer, batch)

    monkeypatch.setattr(Trainer, "preprocess_batch", watched)
    return seen


def test_train_resume_and_val(data, tmp_path, epochs_fed, capsys):
    from ultralytics import YOLO

    before = snapshot(data.parent)
    last = tmp_path / "run/weights/last.pt"
    place = [f"project={tmp_path}", "name=run"]
    assert main(["yolo", "detect", "train", "model=yolo11n.yaml", f"data={data}", "epochs=3", *QUICK, *place]) == 130
    assert main(["yolo", "train", "resume", f"model={last}"]) == 130
    YOLO(last).train(resume=True)
    assert epochs_fed == [0, 0, 1, 1, 2, 2]
    capsys.readouterr()
    assert main(["yolo", "val", f"model={last}", f"project={tmp_path}", *QUICK]) == 0
    assert "32 images reused, 0 decoded" in capsys.readouterr().err
    assert snapshot(data.parent) == before  # their loader would have written its own cache there


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "epoch=3"], "epochs=100"),
        (["train", "model=yolo11n-cls.yaml", "data=."], "task is classify"),
        (["train", "model=yolo11n.yaml", "data=coco8.yaml"], "downloads no dataset"),
    ],
)
def test_mistakes_get_a_message(data, tmp_path, capsys, words, message):
    assert main(["yolo", *words, f"project={tmp_path}"]) == 2
    assert message in capsys.readouterr().err
