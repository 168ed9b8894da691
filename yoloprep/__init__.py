"""Verify and cache YOLO datasets with Apache Beam, and feed them to PyTorch fast.

yoloprep.build("data.yaml", "cache")
loader = yoloprep.create_dataloader("cache", augment=yoloprep.Augment())
"""

import lazy_loader

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each is imported on first use: building loads no torch, and training no Beam.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
