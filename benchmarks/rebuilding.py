"""What a rebuild costs beside a cold build."""

import statistics
import time

from benchmarks.harness import ROUNDS, command_seconds, heading, report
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
