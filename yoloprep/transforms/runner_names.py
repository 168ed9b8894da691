"""The runners that yoloprep sets up itself. This module does not import Beam."""

LOCAL_RUNNER = "DirectRunner"
DASK_RUNNER = "DaskRunner"
DATAFLOW_RUNNER = "DataflowRunner"


def full_runner_name(given: str) -> str:
    """As Beam does, take `dataflow` for DataflowRunner. Any other runner's name is left as it is."""
    for name in (LOCAL_RUNNER, DASK_RUNNER, DATAFLOW_RUNNER):
        if name.lower() in (given.lower(), f"{given.lower()}runner"):
            return name
    return given
