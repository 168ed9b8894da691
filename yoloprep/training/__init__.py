"""The Dataset and the loader."""

from importlib.util import find_spec

from yoloprep.errors import UsageError

if not find_spec("torch"):
    raise UsageError("This needs PyTorch, which is yoloprep's [torch] extra. Run: pip install torch")
