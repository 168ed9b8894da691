"""Whether a model learns as well through our loader: yolo11n from scratch on BCCD, with several seeds."""

import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

import yoloprep
from benchmarks.harness import heading, python, report
from tests.tools import peer
from yoloprep.support.machine import usable_cores

SEEDS, EPOCHS = range(5), 40


def learning(workspace):
    data = workspace.empty("bccd")
    yoloprep.export(workspace.built("voc-bccd"), data)  # Ultralytics does not read VOC

    def run(loader, seed):
        output, _ = python("-m", __name__, loader, data / "data.yaml", workspace.folder / "runs", seed, EPOCHS)
        return json.loads(output.splitlines()[-1])

    heading("loader", "mAP50 by seed", "mean", "mAP50-95 by seed", "mean")
    with ThreadPoolExecutor(usable_cores()) as threads:
        runs = {loader: [threads.submit(run, loader, seed) for seed in SEEDS] for loader in ("Ultralytics", "yoloprep")}
        for loader, futures in runs.items():
            columns = zip(*(future.result() for future in futures), strict=True)
            report(
                loader,
                *(
                    cell
                    for each in columns
                    for cell in (", ".join(f"{value:.3f}" for value in each), f"{statistics.mean(each):.3f}")
                ),
            )


if __name__ == "__main__":
    print(json.dumps(peer.train(*sys.argv[1:4], *map(int, sys.argv[4:]))))
