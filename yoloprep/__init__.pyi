from .augment.settings import Augment as Augment
from .building.upkeep.cleaning import clean as clean
from .cache.integrity import verify_cache as verify_cache
from .cache.summary import info as info
from .errors import YoloprepError as YoloprepError
from .geometry.letterbox import letterbox as letterbox
from .insight.anchors import anchors as anchors
from .insight.auditing import audit as audit
from .insight.evaluation import coco_labels as coco_labels
from .insight.evaluation import coco_results as coco_results
from .insight.exporting import export as export
from .insight.merging import merge_tiles as merge_tiles
from .insight.previewing import preview as preview
from .insight.reporting import report as report
from .insight.splitting import split as split
from .jobs import build as build
from .jobs import check as check
from .jobs import rebuild as rebuild
from .training.creating import create_dataloader as create_dataloader
from .training.darknet import DarknetCollate as DarknetCollate
from .training.dataset import ShardDataset as ShardDataset
from .training.loader import Loader as Loader
from .training.throughput import bench as bench

__version__: str
