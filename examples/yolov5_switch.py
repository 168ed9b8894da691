"""Switch a copy of YOLOv5 to yoloprep: one import changes in each script that loads data.

python examples/yolov5_switch.py PATH/TO/yolov5
"""

import re
import sys
from pathlib import Path

THEIRS = re.compile(rb"^from utils(\.segment)?\.dataloaders import create_dataloader\b(?=\s*$)", re.MULTILINE)
OURS = b"from yoloprep.integrations.yolov5 import create_dataloader"

for name in ("train.py", "val.py", "segment/train.py", "segment/val.py"):
    script = Path(sys.argv[1], name)
    if script.exists():
        script.write_bytes(THEIRS.sub(OURS, script.read_bytes()))
        print(name, "uses yoloprep" if OURS in script.read_bytes() else "has no such import: change it by hand")
