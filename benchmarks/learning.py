"""Whether a model learns as well through our loader: yolo11n from scratch, with several seeds."""

import json
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import yoloprep
from benchmarks.harness import heading, python, report
from tests.tools import peer
from tests.tools.figures import write_figures
from yoloprep.storage.machine import usable_cores


class Run(NamedTuple):
    task: str
    img_size: int
    epochs: int
    seeds: int


RUNS = {
    "voc-bccd": Run("detect", 160, 40, 5),
    "seg-leaves": Run("segment", 128, 30, 3),
    "obb-blue-labels": Run("obb", 160, 30, 3),
    "figures": Run("pose", 128, 14, 3),
}


def data_yaml(workspace, name):
    """A copy, since Ultralytics writes into a dataset. It does not read VOC either."""
    root = workspace.empty(f"learning-{name}")
    if name == "figures":
        write_figures(root)
    elif name == "voc-bccd":
        yoloprep.export(workspace.built(name), root)
    else:
        shutil.copytree(workspace.data / name, root, copy_function=shutil.copyfile)
    return root / "data.yaml"


def compare(workspace, names):
    def scores(loader, data, run, seed):
        arguments = [loader, str(data), str(workspace.folder / "runs"), seed, run.epochs, run.task, run.img_size]
        output, _ = python("-m", __name__, json.dumps(arguments))
        return json.loads(output.splitlines()[-1])

    heading("data", "loader", "mAP50 by seed", "mean", "mAP50-95 by seed", "mean", "the validators differ by")
    for name in names:
        run = RUNS[name]
        data = data_yaml(workspace, name)
        with ThreadPoolExecutor(usable_cores()) as threads:
            futures = {
                loader: [threads.submit(scores, loader, data, run, seed) for seed in range(run.seeds)]
                for loader in ("Ultralytics", "yoloprep")
            }
        for loader, of_seeds in futures.items():
            results = [future.result() for future in of_seeds]
            cells = []
            for column in zip(*(stock for stock, _ in results), strict=True):
                cells += [", ".join(f"{value:.3f}" for value in column), f"{statistics.mean(column):.3f}"]
            cells.append(f"{np.abs(np.diff(results, axis=1)).max():.4f}")
            report(name, loader, *cells)


def learning(workspace):
    compare(workspace, ["voc-bccd"])


def learning_shapes(workspace):
    compare(workspace, ["seg-leaves", "obb-blue-labels", "figures"])


def train_and_validate(loader, data, project, seed, epochs, task, img_size):
    peer.train(loader, data, project, seed, epochs, task, img_size)
    folder = f"{project}/{task}-{loader}-{seed}"
    return peer.validate(f"{folder}/weights/last.pt", data, folder, img_size)


if __name__ == "__main__":
    print(json.dumps(train_and_validate(*json.loads(sys.argv[1]))))
