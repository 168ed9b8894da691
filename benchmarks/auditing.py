"""How many planted faults the audit ranks first, beside cleanlab's ObjectLab and a plain rule, and how fast it is."""

import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness import ROUNDS, heading, python, report
from tests.making import samples_of, write
from tests.tools import planting
from yoloprep.geometry.boxes import corners_of

SETS = ("coco128", "voc-bccd", "thermal-hit-uav", "chess-fixed-camera", "obb-blue-labels")
SEEDS = 5
TRAINED = {"voc-bccd": (192, 50), "obb-blue-labels": (192, 50)}  # the size and the epochs
CONTENDERS = ("yoloprep", "the plain rule", "cleanlab")


def cleanlab_ranking(planted, predictions):
    from cleanlab.object_detection.rank import get_label_quality_scores

    labels = []
    by_class = []
    for own, rows, size_wh in zip(planted.labels, predictions, planted.sizes_wh, strict=True):
        units = np.tile(size_wh, 2)
        labels.append({"labels": own[:, 0].astype(int), "bboxes": (own[:, 1:] * units).astype(np.float32)})
        lists = np.empty(len(planted.names), object)
        lists[:] = [(rows[rows[:, 0] == kind, 1:] * [*units, 1]).astype(np.float32) for kind in range(len(lists))]
        by_class.append(lists)
    return np.argsort(get_label_quality_scores(labels, by_class, verbose=False)).tolist()


def found_by_each(planted, predictions):
    folder = planting.write_predictions(planted.cache.with_name("predictions"), predictions)
    rankings = (
        planting.audit_ranking(planted, folder),
        planting.plain_ranking(planted, predictions),
        cleanlab_ranking(planted, predictions),
    )
    found = [planting.found_among_the_first(planted, ranking) for ranking in rankings]
    return Counter(dict(zip(CONTENDERS, found, strict=True)), planted=len(planted.faults))


def report_shares(title, counts):
    report(
        title, counts["planted"], *(f"{counts[each]} ({counts[each] / counts['planted']:.0%})" for each in CONTENDERS)
    )


def audit(workspace):
    """It needs cleanlab."""
    heading("simulated model", "planted", *CONTENDERS)
    total = Counter()
    for name in SETS:
        counts = Counter()
        for seed in range(SEEDS):
            planted = planting.plant(workspace.built(name), workspace.empty("planted"), seed)
            counts += found_by_each(planted, planting.simulated_predictions(planted, seed))
        report_shares(name, counts)
        total += counts
    report_shares("all", total)


def audit_trained(workspace):
    """Each half of a set is predicted by a model that was trained from scratch on the other half's faulty labels."""
    heading("held-out predictions of yolo11n", "planted", *CONTENDERS)
    for name, (img_size, epochs) in TRAINED.items():
        planted = planting.plant(workspace.built(name), workspace.empty("planted"), seed=0)
        runs = workspace.folder / f"held-out-{name}"
        if not runs.exists():
            jobs = [[str(planted.source), str(runs), planted.names, half, img_size, epochs] for half in (0, 1)]
            with ThreadPoolExecutor(2) as threads:
                list(threads.map(lambda job: python("-m", __name__, json.dumps(job)), jobs))
        paths = (runs / f"{image % 2}/predict/labels/{image}.txt" for image in range(len(planted.labels)))
        stated = [np.loadtxt(path, ndmin=2) if path.exists() else np.zeros((0, 6)) for path in paths]
        predictions = [np.column_stack([rows[:, 0], corners_of(rows[:, 1:5]), rows[:, 5]]) for rows in stated]
        report_shares(name, found_by_each(planted, predictions))


def predict_half(source, runs, names, half, img_size, epochs):
    import torch
    from ultralytics import YOLO

    from yoloprep.integrations.ultralytics import Trainer

    torch.set_num_threads(1)
    folder = Path(runs, str(half))
    images = sorted(Path(source, "images").iterdir())
    lists = {"train.txt": 1 - half, "held-out.txt": half}
    write(
        folder,
        {name: "\n".join(str(each) for each in images if int(each.stem) % 2 == own) for name, own in lists.items()},
    )
    write(folder, {"data.yaml": json.dumps({"train": "train.txt", "val": "train.txt", "names": names})})
    os.environ["YOLOPREP_CACHE_DIR"] = str(folder / "caches")
    options = {"imgsz": img_size, "project": str(folder), "device": "cpu"}
    model = YOLO("yolo11n.yaml")
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(1))
    training = {"epochs": epochs, "batch": 8, "nbs": 8, "workers": 0, "val": False, "plots": False, "amp": False}
    model.train(data=str(folder / "data.yaml"), trainer=Trainer, pretrained=False, **training, **options)
    model.predict(str(folder / "held-out.txt"), conf=0.05, save_txt=True, save_conf=True, name="predict", **options)


def audit_scale(workspace):
    """Ten predictions an image: one near each label, and the others anywhere, with less confidence."""
    cache = workspace.folder / "cache-crops-100000-audit"
    if not cache.exists():
        python("-m", "yoloprep", "build", workspace.crops(100_000), "-o", cache, "--img-size", 96)
    folder = workspace.folder / "million"
    if not folder.exists():
        write_a_million(cache, folder)
    heading("1,000,000 predictions in 100,000 images", "time", "peak memory")
    page = ["-o", workspace.folder / "audit.html"]
    cases = {
        "no predictions, with the page": page,
        "COCO results, with the page": ["--predictions", folder / "results.json", *page],
        "COCO results, --json": ["--predictions", folder / "results.json", "--json"],
        "YOLO text, with the page": ["--predictions", folder / "text", *page],
    }
    for title, options in cases.items():
        runs = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            _, peak = python("-m", "yoloprep", "audit", cache, *options)
            runs.append((time.perf_counter() - started, peak))
        seconds, peak = np.median(runs, axis=0)
        report(title, f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB")


def write_a_million(cache, folder):
    rng = np.random.default_rng(0)
    results = []
    for sample in samples_of(cache):
        corners = rng.uniform(0, 0.7, (10, 2))
        rows = np.column_stack([rng.integers(80, size=10), corners, corners + 0.25, rng.beta(1.5, 5, 10)])
        for row, kind, box in zip(rows, sample["classes"], sample["boxes_xyxy"], strict=False):
            if rng.random() < 0.9:
                row[:] = kind, *planting.jittered(np.array(box), 0.05, rng), rng.beta(6, 2)
        stem = Path(sample["path"]).stem
        write(folder / "text", {f"{stem}.txt": planting.as_text(rows.round(5))})
        boxes = rows[:, 1:5] * np.tile([sample["original_width"], sample["original_height"]], 2)
        boxes[:, 2:] -= boxes[:, :2]
        results += [
            {
                "image_id": int(stem),
                "file_name": f"{stem}.jpg",
                "category_id": int(row[0]) + 1,
                "bbox": box,
                "score": row[5],
            }
            for row, box in zip(rows.round(5).tolist(), boxes.round(3).tolist(), strict=True)
        ]
    write(folder, {"results.json": json.dumps(results)})


if __name__ == "__main__":
    predict_half(*json.loads(sys.argv[1]))
