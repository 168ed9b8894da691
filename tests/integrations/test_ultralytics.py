import json
import os
import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import yoloprep
from tests.making import free_port, painted_dataset, run_example, run_python, snapshot, write
from tests.systems import LOOPBACK, needs_gloo, needs_links
from yoloprep.storage.system import system

QUICK = {"imgsz": 64, "batch": 8, "amp": False, "pretrained": False, "plots": False, "device": "cpu", "exist_ok": True}


@pytest.fixture
def data(peer, tmp_path, home):
    return (
        write(painted_dataset(tmp_path / "data", 24), {"data.yaml": "train: images\nval: images\nnames: [r, g, b]"})
        / "data.yaml"
    )


def train(data, model="yolo11n.yaml", on_batch=None, **settings):
    from ultralytics import RTDETR, YOLO

    from yoloprep.integrations.ultralytics import Trainer

    class Watched(Trainer):
        def preprocess_batch(self, batch):
            on_batch and on_batch(self, batch)
            return super().preprocess_batch(batch)

    model = (RTDETR if "rtdetr" in model else YOLO)(model)
    model.train(data=str(data), trainer=Watched, project=os.path.abspath("runs"), **QUICK | settings)
    return model


def test_training_follows_its_settings_and_leaves_the_dataset_alone(data, tmp_path):
    before, seen = snapshot(data.parent), []

    def note(trainer, batch):
        seen.append(
            (
                trainer.epoch,
                batch["img"].shape[-1],
                batch["ori_shape"][0] is None,
                set(batch["cls"].flatten().tolist()),
                batch["im_file"],
            )
        )

    settings = {
        "epochs": 3,
        "close_mosaic": 1,
        "multi_scale": 0.5,
        "imgsz": 128,
        "classes": [0, 2],
        "fraction": 0.5,
        "batch": 4,
    }
    folder = train(data, on_batch=note, plots=True, save_json=True, **settings).trainer.save_dir
    epochs, sizes, mosaics, classes, paths = zip(*seen, strict=True)
    assert epochs == (0, 0, 0, 1, 1, 1, 2, 2, 2) and mosaics == (True,) * 6 + (False,) * 3 and paths[0] != paths[3]
    assert len(set(sizes)) > 1 and set(sizes) <= set(range(64, 193, 32)) and set().union(*classes) == {0, 2}
    assert len(set().union(*paths)) == 12 and snapshot(data.parent) == before
    assert {"train_batch0.jpg", "labels.jpg", "val_batch0_labels.jpg", "results.csv"} <= set(os.listdir(folder))
    assert len(list(tmp_path.glob("home/caches/data-*/128/manifest.json"))) == 1


def test_a_cache_without_its_sources_trains_resumes_and_sizes_its_batch(data, tmp_path):
    yoloprep.build(data, tmp_path / "cache", img_size=96)
    shutil.rmtree(data.parent)
    runs = {"unbroken": [], "broken": []}

    def recorder(name, stop_in=None):
        def record(trainer, batch):
            if trainer.epoch == stop_in:
                raise InterruptedError
            runs[name].append((batch["img"].sum().item(), batch["img"].shape, batch["cls"].max().item()))

        return record

    settings = {"epochs": 2, "rect": True, "single_cls": True, "seed": 3, "batch": -1, "imgsz": 96, "close_mosaic": 0}
    train(tmp_path / "cache", on_batch=recorder("unbroken"), name="unbroken", **settings)
    with pytest.raises(InterruptedError):
        train(tmp_path / "cache", on_batch=recorder("broken", stop_in=1), name="broken", **settings)
    model = train(
        tmp_path / "cache", "runs/broken/weights/last.pt", recorder("broken"), resume=True, imgsz=96, batch=16
    )
    assert model.val(plots=False, project=tmp_path).nt_per_class.tolist() == [72]
    assert (
        runs["broken"] == runs["unbroken"] and len(runs["broken"]) == 4 and {each[2] for each in runs["broken"]} == {0}
    )


def test_the_same_weights_give_the_same_map_as_the_stock_validator(data, tmp_path):
    from yoloprep.integrations.ultralytics import Validator

    model = train(
        data, epochs=25, batch=4, nbs=4, val=False, mosaic=0, optimizer="AdamW", lr0=0.002, warmup_bias_lr=0, imgsz=96
    )
    options = {
        "data": str(data),
        "imgsz": 96,
        "batch": 4,
        "plots": False,
        "conf": 1e-6,
        "save_json": True,
        "project": str(tmp_path),
    }
    ours, stock = model.val(validator=Validator, name="ours", **options).box, model.val(name="stock", **options).box
    assert stock.map50 > 0.01 and (ours.map50, ours.map) == pytest.approx((stock.map50, stock.map), abs=5e-4)
    predictions = [json.loads((tmp_path / name / "predictions.json").read_text()) for name in ("ours", "stock")]
    best = [max(each, key=lambda prediction: prediction["score"]) for each in predictions]
    assert best[0]["image_id"] == best[1]["image_id"] and np.allclose(best[0]["bbox"], best[1]["bbox"], atol=0.01)


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_each_task_trains_and_validates(peer, data, task_caches, task):
    from yoloprep.integrations.ultralytics import Validator

    model = train(task_caches[task], peer.MODELS[task], epochs=1, copy_paste=0.5, cutmix=0.5, bgr=0.1)
    losses = np.loadtxt(model.trainer.csv, delimiter=",", skiprows=1)[2:6]
    assert (np.isfinite(losses) & (losses > 0)).all()
    metrics = model.val(data=str(task_caches[task]), validator=Validator, project="runs", **QUICK)
    assert type(metrics).__name__.lower() == f"{task}metrics"
    assert metrics.nt_per_class.sum() == 36


@pytest.mark.parametrize("channels", [1, 4])
def test_grey_and_multispectral_images_train(data, tmp_path, channels):
    from tests.verify.test_bands import bands, tiff

    files = {f"images/{n}.tif": tiff(bands(4, n).astype(np.uint16) + 9000, planarconfig="contig") for n in range(8)}
    files |= {f"labels/{n}.txt": "0 .5 .5 .5 .5" for n in range(8)}
    files["data.yaml"] = f"train: images\nval: images\nnames: [a]\nchannels: {channels}"
    model = train(write(tmp_path / "bands", files) / "data.yaml", epochs=1)
    assert model.model.model[0].conv.in_channels == channels
    assert model.model.yoloprep_value_range[0] > 8900


@pytest.mark.parametrize(
    ("name", "task", "settings"),
    [
        ("coco128-seg", "segment", {}),
        ("coco128-seg", "segment", {"overlap_mask": False, "mask_ratio": 2}),
        ("coco8-pose", "pose", {}),
        ("obb-blue-labels", "obb", {}),
    ],
)
def test_validation_batches_are_the_stock_ones(peer, copy_of, tmp_path, name, task, settings):
    from ultralytics.cfg import get_cfg

    from yoloprep.integrations.ultralytics.loader import open_loader

    images = copy_of(name) / ("valid/images" if task == "obb" else "images")
    facts = {"kpt_shape": (17, 3)} if task == "pose" else {}
    yoloprep.build([], tmp_path, train=images, img_size=320, **facts)
    theirs = peer.dataset(images, "val", 320, facts=facts, task=task, **settings)
    by_path = {sample["im_file"].replace("\\", "/"): sample for sample in map(theirs.__getitem__, range(len(theirs)))}
    agreements = []
    for batch in open_loader(str(tmp_path), "train", get_cfg(overrides={"task": task, **settings}), 1, 0):
        expected = by_path[batch["im_file"][0]]
        assert batch["bboxes"].shape == expected["bboxes"].shape
        if not len(batch["cls"]):
            continue
        nearest = torch.cdist(batch["bboxes"][:, :4], expected["bboxes"][:, :4]).argmin(1)
        assert np.allclose(batch["bboxes"], expected["bboxes"][nearest], atol=0.01 if task == "obb" else 1e-4)
        if task == "pose":
            is_visible = expected["keypoints"][nearest][..., 2:] > 0
            assert np.allclose(batch["keypoints"], expected["keypoints"][nearest] * is_visible, atol=1e-5)
        if task == "segment":
            masks = expected["masks"][nearest] if settings else expected["masks"]
            ours = batch["masks"] if settings else torch.cat([torch.zeros(1), nearest + 1])[batch["masks"].long()]
            agreements.append(((ours == masks) & (masks > 0)).sum() / ((ours > 0) | (masks > 0)).sum())
            is_wrong = (batch["sem_masks"] != expected["sem_masks"]) & (ours > 0).any(0)  # their loss reads no more
            assert is_wrong.float().mean() < 0.02
    assert task != "segment" or np.mean(agreements) > 0.99


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "yolo11n-cls.yaml"}, "task is classify"),
        ({"model": "yolo26n-sem.yaml"}, "task is semantic"),
        ({"model": "yolo26n-depth.yaml"}, "task is depth"),
        ({"model": "yolo11n-seg.yaml"}, "cannot serve the task segment"),
        ({"model": "yolo11n-pose.yaml"}, "cannot serve the task pose"),
        ({"split": "test"}, "no test split"),
    ],
)
def test_what_is_unsupported_is_an_error(data, settings, message):
    with pytest.raises(yoloprep.YoloprepError, match=message):
        train(data, epochs=1, **settings)


# Their DDP wants GPUs. This is their training loop and validation on two CPU ranks, with only the devices replaced.
TWO_RANKS = """
import os, pickle, sys, torch, yoloprep
from yoloprep.integrations.ultralytics import Trainer
wrap = torch.nn.parallel.DistributedDataParallel.__init__
torch.nn.parallel.DistributedDataParallel.__init__ = lambda self, model, device_ids, **more: wrap(self, model, **more)
class OnCpu(Trainer):
    def _setup_ddp(self):
        torch.distributed.init_process_group("gloo")
    def preprocess_batch(self, batch):
        seen.append(batch["im_file"])
        return super().preprocess_batch(batch)
    def final_eval(self):
        pass
seen, trainer = [], OnCpu(overrides=pickle.load(open("settings", "rb")))
trainer.world_size = 2
trainer.train()
pickle.dump((seen, trainer.validator.metrics.nt_per_class), open("rank" + os.environ["RANK"], "wb"))
"""


@needs_gloo
def test_two_ranks_share_one_build_and_one_epoch(data, tmp_path):
    from yoloprep.integrations.ultralytics import Trainer

    settings = QUICK | {"model": "yolo11n.yaml", "data": str(data), "epochs": 1, "batch": 10, "project": str(tmp_path)}
    pickle.loads(pickle.dumps(Trainer))(overrides=dict(settings))  # as the process that starts the ranks does
    write(tmp_path, {"settings": pickle.dumps(settings), "ranks.py": TWO_RANKS})
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    (manifest,) = tmp_path.glob("home/caches/*/64/manifest.json")
    built = snapshot(manifest.parent / "shards")
    done = run_python(*launch, "ranks.py", env=os.environ | LOOPBACK)
    assert done.returncode == 0, done.stderr
    assert snapshot(manifest.parent / "shards") == built
    (first, validated), (second, _) = (pickle.loads((tmp_path / f"rank{rank}").read_bytes()) for rank in range(2))
    assert len(first) == len(second) == 3 and len({path for batch in first + second for path in batch}) == 24
    assert validated.tolist() == [24, 24, 24]


def test_the_example_trains_on_voc_as_it_is(data, real_data, capsys):
    run_example("ultralytics_train.py", real_data / "voc-bccd", "--epochs=1", "--imgsz=64")
    assert "mAP50" in capsys.readouterr().out


def test_the_first_epochs_losses_are_the_stock_loaders(peer, data, real_data, tmp_path):
    yoloprep.build(real_data / "voc-bccd", tmp_path / "cache", img_size=160)
    yoloprep.export(tmp_path / "cache", tmp_path / "bccd", count=48)
    losses = []
    for loader in ("Ultralytics", "yoloprep"):
        peer.train(loader, str(tmp_path / "bccd/data.yaml"), str(tmp_path / "runs"), 0, 1)
        losses.append(np.loadtxt(tmp_path / f"runs/detect-{loader}-0/results.csv", delimiter=",", skiprows=1)[2:5])
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


@needs_links
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("linked.yaml", r"linked\.yaml is a link to .*unmounted.*Mount its drive"),
        ("data.yaml", "train.* is a link to .*unmounted.*Mount its drive"),
        ("absent.yaml", r"absent\.yaml cannot be read, and yoloprep downloads no dataset"),
    ],
)
def test_a_dead_link_is_told_from_a_dataset_to_download(peer, home, tmp_path, name, message):
    from yoloprep.integrations.ultralytics.data import Data

    root = write(tmp_path / "data", {"val/1.jpg": 1, "data.yaml": "train: train\nval: val\nnames: [a]"})
    (root / "train").symlink_to(tmp_path / "unmounted/train", target_is_directory=True)
    (root / "linked.yaml").symlink_to(tmp_path / "unmounted/data.yaml")
    with pytest.raises(yoloprep.YoloprepError, match=message):
        Data(SimpleNamespace(data=str(root / name), task="detect", split="val"), 32, {}, for_training=True)


def test_other_detectors_are_refused(data, tmp_path):
    from ultralytics import YOLO

    from yoloprep.integrations.ultralytics import Trainer, Validator

    options = QUICK | {"data": str(data), "project": str(tmp_path)}
    model = YOLO("yolov8n-world.yaml")
    with pytest.raises(yoloprep.YoloprepError, match=r"head is WorldDetect.*stock"):
        model.val(validator=Validator, **options)
    with pytest.raises(yoloprep.YoloprepError, match=r"head is WorldDetect.*stock"):
        model.train(trainer=Trainer, epochs=1, **options)


TINY_RTDETR = """
nc: 3
backbone: [[-1, 1, Conv, [8, 8, 8]], [-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [8, 3, 2]]]
head: [[[0, 1, 2], 1, RTDETRDecoder, [nc, 32, 20, 2, 2, 2, 16]]]
"""


def test_rt_detr_trains_and_validates_on_stretched_frames(data, tmp_path):
    from ultralytics.models.rtdetr.val import RTDETRValidator

    from yoloprep.integrations.ultralytics import Validator

    def note(_, batch):
        padding.append((batch["img"] == 114).all(1).float().mean().item())

    padding = []
    write(tmp_path, {"tiny-rtdetr.yaml": TINY_RTDETR})
    still = dict.fromkeys(["mosaic", "scale", "translate", "hsv_v"], 0)
    model = train(data, "tiny-rtdetr.yaml", note, epochs=1, **still)
    assert padding == [0, 0, 0]

    options = QUICK | {"data": str(data), "project": str(tmp_path), "save_json": True}
    best = []
    for name, validator in (("ours", Validator), ("stock", RTDETRValidator)):
        model.val(validator=validator, name=name, **options)
        results = json.loads((tmp_path / name / "predictions.json").read_text())
        best.append(max((each for each in results if each["image_id"] == 0), key=lambda each: each["score"]))
    assert best[0]["score"] == pytest.approx(best[1]["score"], abs=1e-4)
    assert best[0]["bbox"] == pytest.approx(best[1]["bbox"], abs=0.01)


@pytest.mark.parametrize(("settings", "threads"), [({"workers": 3}, 3), ({"workers": 0}, 0), ({}, 8)])
def test_workers_caps_the_threads(data, tmp_path, monkeypatch, settings, threads):
    from yoloprep.integrations.ultralytics import Trainer

    monkeypatch.setattr(system, "bound_cores", lambda: 96)
    monkeypatch.setattr("yoloprep.training.loader.cores_of_one_rank", lambda _: 96)
    trainer = Trainer(overrides=QUICK | settings | {"model": "yolo11n.yaml", "data": str(data), "project": tmp_path})
    trainer.setup_model()
    assert trainer.get_dataloader("", 8, -1).num_workers == threads
