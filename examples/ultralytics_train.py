"""Train with Ultralytics through yoloprep, and validate the result.

python examples/ultralytics_train.py DATA [--epochs N] [--imgsz PX]
"""

import argparse

from ultralytics import YOLO

from yoloprep.integrations.ultralytics import Trainer

parser = argparse.ArgumentParser()
parser.add_argument("data", help="a data.yaml, any other source, or a cache")
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--imgsz", type=int, default=640)
arguments = parser.parse_args()

model = YOLO("yolo11n.yaml")  # or "yolo11n.pt", to start from trained weights
model.train(data=arguments.data, trainer=Trainer, epochs=arguments.epochs, imgsz=arguments.imgsz, amp=False)
print("mAP50", model.val().box.map50)
