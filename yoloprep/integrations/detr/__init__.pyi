from .batches import Collate as Collate
from .batches import collate as collate
from .trainer import Trainer as Trainer
