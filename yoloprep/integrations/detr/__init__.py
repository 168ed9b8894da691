"""Hugging Face's DETR family, fed by yoloprep.

loader = yoloprep.create_dataloader("cache", collate=collate)
for batch in loader:
    loss = model(**batch).loss
"""

import lazy_loader

# Only the Trainer needs transformers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
