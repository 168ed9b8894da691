"""What a rebuild costs beside a cold build, and what large or foreign sources cost to read."""

import json
import statistics
import time

import numpy as np

from benchmarks.harness import ROUNDS, command_seconds, heading, python, report, seconds_of
from yoloprep.storage.tree import SETTLING_NS

IMAGES = 20_000


def rebuild(workspace):
    root, cache = workspace.empty("changing"), workspace.empty("changing-cache")
    workspace.add_copies("coco128", root, range(IMAGES))

    def build_after(change, turn):
        change(range(IMAGES + turn * IMAGES // 100, IMAGES + (turn + 1) * IMAGES // 100))
        time.sleep(SETTLING_NS / 1e9)
        return command_seconds("build", root, "-o", cache)

    def edit_labels(numbers):
        for path in sorted(root.glob("labels/*"))[::100]:
            path.write_text(f"0 0.5 0.5 0.2 0.{numbers[0]}\n")

    changes = {
        "nothing changed": lambda numbers: None,
        "1% of labels edited": edit_labels,
        "1% new images": lambda numbers: workspace.add_copies("coco128", root, numbers),
    }
    cold = build_after(changes["nothing changed"], 0)
    heading(f"`yoloprep build`, {IMAGES:,} COCO images", "time", "share of cold")
    report("cold", f"{cold:.1f} s", "")
    for title, change in changes.items():
        seconds = statistics.median(build_after(change, turn) for turn in range(ROUNDS))
        report(title, f"{seconds:.2f} s", f"{seconds / cold:.1%}")
    workspace.empty("changing"), workspace.empty("changing-cache")


READ_SCRIPT = """
import sys
from yoloprep.building.job import Job
from yoloprep.building.labels import verify_labels
from yoloprep.building.listing import list_samples
from yoloprep.settings import Settings
job = Job(sys.argv[1], "", "", Settings(), 1)
print(sum(len(verify_labels(part, job).column("labels.instances").flatten()) for part in list_samples(job)))
"""


def sources(workspace):
    """The images are empty files: this times finding them and parsing their labels, on one thread."""
    root, rng = workspace.empty("sources"), np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    images = [{"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480} for n in range(120_000)]
    for image in images:
        (root / "images" / image["file_name"]).touch()
    (root / "list.txt").write_text("".join(f"F:\\old\\images\\{image['file_name']}\n" for image in images[:100_000]))
    outlines = [json.dumps([rng.uniform(0, 480, 56).round(2).tolist()]) for _ in range(1000)]
    annotations = ",".join(
        f'{{"segmentation":{outlines[n % 1000]},"area":702.1,"iscrowd":0,"image_id":{n * 7919 % 120_000},'
        f'"bbox":[{n % 400}.5,20.25,38.65,28.67],"category_id":{n % 80},"id":{n}}}'
        for n in range(900_000)
    )
    rest = json.dumps({"images": images, "categories": [{"id": n, "name": str(n)} for n in range(80)]})
    (root / "coco.json").write_text(f'{rest[:-1]},"annotations":[{annotations}]}}')

    heading("source", "time", "peak memory")
    size = (root / "coco.json").stat().st_size / 1e6
    titles = {
        "coco.json": f"COCO JSON: 120,000 images, 900,000 polygons, {size:.0f} MB",
        "list.txt": "100,000 foreign paths",
    }
    for name, title in titles.items():
        results = []
        seconds = seconds_of(lambda name=name, results=results: results.extend(python("-c", READ_SCRIPT, root / name)))
        report(title, f"{seconds:.1f} s", f"{results[1] / 1e6:,.0f} MB")
    workspace.empty("sources")
