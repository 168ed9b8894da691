"""What large or foreign sources cost to read, and what the survey costs a clean one."""

import json
import time

import numpy as np

import yoloprep
from benchmarks.harness import heading, in_turns, python, report, seconds_of
from tests.formats.writers import WRITERS, Thing
from tests.making import write
from yoloprep.settings import Settings
from yoloprep.sources.opening import open_dataset
from yoloprep.storage.tree import FileTree

READ_SCRIPT = """
import sys
from yoloprep.building.job import Job
from yoloprep.building.labels import verify_labels
from yoloprep.building.listing import list_samples
from yoloprep.settings import Settings
job = Job(sys.argv[1:2], "", "", Settings(), 1)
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


def formats(workspace):
    """As `sources`, at two sizes. Each image has 10 boxes."""
    things = [Thing(at % 3, 10 + 4 * at, 20, 6, 8) for at in range(10)]
    heading("format", "10,000 images", "100,000 images", "peak memory")
    for name in ("labelme", "csv", "voc", "dota", "cvat", "via", "label-studio"):
        cells = []
        for count in (10_000, 100_000):
            dataset = dict.fromkeys((f"p{number}.jpg" for number in range(count)), things)
            root = write(workspace.empty("formats"), {f"images/{image}": b"" for image in dataset})
            write(root, _label_files(name, dataset))
            started = time.perf_counter()
            boxes, peak = python("-c", READ_SCRIPT, root)
            cells.append(f"{time.perf_counter() - started:.1f} s")
            assert int(boxes) == 10 * count
        report(name, *cells, f"{peak / 1e6:,.0f} MB")
    workspace.empty("formats")


def _label_files(name, dataset):
    """Files for single images are all alike, so one is made."""
    ((path, text),) = WRITERS[name].write({"p0.jpg": dataset["p0.jpg"]}).items()
    if "/p0." not in path:
        return WRITERS[name].write(dataset)
    return {path.replace("/p0.", f"/{image[:-3]}"): text for image in dataset}


def survey(workspace):
    heading("clean YOLO folder", "all of finding its files", "the build", "share")
    sets = {"4,096 COCO images": (workspace.dataset("coco128", 4096), 640)}
    sets["100,000 small crops at 160 px"] = workspace.crops(100_000), 160
    for title, (root, size) in sets.items():
        timer = {"finding": lambda root=root: seconds_of(open_dataset, FileTree(), str(root), Settings())}
        finding = in_turns(timer)["finding"]
        building = seconds_of(yoloprep.build, root, workspace.empty("survey"), img_size=size)
        report(title, f"{finding:.2f} s", f"{building:.1f} s", f"{finding / building:.1%}")
    workspace.empty("survey")
