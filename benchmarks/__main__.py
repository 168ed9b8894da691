"""python -m benchmarks --data FOLDER [NAME ...]. Run nothing else meanwhile."""

import argparse
import compileall
import multiprocessing
import os
import tempfile
from importlib import import_module

import yoloprep
from benchmarks.workspace import Workspace
from tests.tools import peer

MODULES = {
    "loading": ["loader", "recipes", "ranks"],
    "tasks": ["tasks"],
    "training": ["epochs"],
    "scaling": ["threads", "cores"],
    "adapters": ["adapters", "pretrained_detr"],
    "media": ["tiles", "video", "grey", "media_memory"],
    "sweeps": ["sweep", "gil"],
    "commands": ["commands", "export", "letterbox", "startup"],
    "building": ["build", "builds", "memory"],
    "rebuilding": ["rebuild"],
    "reading": ["sources", "formats", "survey"],
    "clusters": ["dask", "bucket", "scale"],
    "streaming": ["encoded", "stream"],
    "insight": ["twins", "anchors"],
    "auditing": ["audit", "audit_trained", "audit_scale"],
    "learning": ["learning", "learning_shapes"],
}
HOMES = {name: module for module, names in MODULES.items() for name in names}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(HOMES))
parser.add_argument("--data", default="data", help="a folder that holds coco128/, phone-photos/ and voc-bccd/")
parser.add_argument("--work", help="keep the generated datasets here, for the next run")
arguments = parser.parse_args()
if unknown := set(arguments.names) - HOMES.keys():
    parser.error(f"there is no benchmark called {unknown.pop()}")
multiprocessing.set_start_method("fork")  # the peer's workers then share its RAM cache, and follow `on_cores`
compileall.compile_dir(os.path.dirname(yoloprep.__file__), quiet=1)  # as pip does, and has done for the peer
with tempfile.TemporaryDirectory() as scratch:
    peer.go_offline(f"{scratch}/ultralytics")
    os.environ["XDG_CACHE_HOME"] = scratch
    workspace = Workspace(arguments.data, arguments.work or scratch)
    for name in arguments.names or ("loader", "build"):
        getattr(import_module(f"benchmarks.{HOMES[name]}"), name)(workspace)
