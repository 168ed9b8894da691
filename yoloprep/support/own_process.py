"""Settings for a process that is all ours. In a caller's process they would not be ours to change."""

import gc
import os
import warnings


def tune_own_process() -> None:
    """Call this before NumPy and OpenCV are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and our matrices are small
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # we already have a worker for each core
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # a damaged file is a finding
    warnings.filterwarnings("ignore", module="PIL")
    gc.set_threshold(200_000, 20, 50)  # importing makes objects by the million, and hardly any garbage
