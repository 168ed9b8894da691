"""Keeping Beam's side effects from the caller. This module does not import Beam, which logs as it is imported."""

import contextlib
import logging
import random
from collections.abc import Iterator

_LOCAL_RUNNER_LOGGER = "apache_beam.runners.portability.fn_api_runner.fn_runner"


class _StandIn(logging.Handler):
    """Beam configures the root logger if it has no handler. This one acts as if there were still none.

    It leaves out Beam's own records: a traceback for each error that is also raised, and advice on unused extras.
    """

    def emit(self, record: logging.LogRecord) -> None:
        handlers = logging.getLogger().handlers
        unconfigured = all(isinstance(each, _StandIn) for each in handlers) and handlers[:1] == [self]
        from_beam = record.name.startswith("apache_beam") or "apache_beam" in record.pathname
        if unconfigured and logging.lastResort and not (from_beam or _has_own_handler(record.name)):
            logging.lastResort.handle(record)


def _has_own_handler(name: str) -> bool:
    logger = logging.getLogger(name)
    while logger.parent and not logger.handlers:
        logger = logger.parent
    return logger.parent is not None


@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    def is_true_of_us(record: logging.LogRecord) -> bool:
        """Beam warns that threads will not work in parallel. Ours do, since decoding releases the GIL."""
        return not (record.levelno == logging.WARNING and str(record.threadName).startswith("yoloprep"))

    random_state = random.getstate()  # Beam draws from it to sample its counters, which would spoil a caller's seed
    stand_in = _StandIn(logging.WARNING)
    logging.getLogger().addHandler(stand_in)
    logging.getLogger(_LOCAL_RUNNER_LOGGER).addFilter(is_true_of_us)
    try:
        yield
    finally:
        random.setstate(random_state)
        logging.getLogger(_LOCAL_RUNNER_LOGGER).removeFilter(is_true_of_us)
        logging.getLogger().removeHandler(stand_in)
