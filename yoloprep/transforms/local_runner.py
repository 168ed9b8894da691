"""Beam's FnApiRunner, without the costs that would make a small build, or one on many cores, wait for Beam itself."""

from typing import Any, NamedTuple

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner, ParallelBundleManager


class LocalOptions(PipelineOptions):
    """Beam asks for a view at every transform, and makes a new argument parser for each. Views share their values."""

    def __init__(self, flags: list[str]) -> None:
        super().__init__(flags)
        object.__setattr__(self, "_views", {})  # Beam allows no new attribute

    def view_as(self, kind: type) -> Any:
        view = self._views.get(kind)
        if view is None or view._all_options is not self._all_options:  # a copy may have values of its own
            view = self._views[kind] = super().view_as(kind)
        return view


class LocalRunner(FnApiRunner):
    def _get_bundle_manager(self, context: Any) -> Any:
        manager = super()._get_bundle_manager(context)
        if isinstance(manager, ParallelBundleManager):
            manager.__class__ = _OnlyBusyWorkers
        return manager


class _Partitioned(NamedTuple):
    shares: list[list[bytes]]

    def partition(self, _count: int) -> list[list[bytes]]:
        return self.shares


class _OnlyBusyWorkers(ParallelBundleManager):
    """Beam sets a stage up on every worker, one at a time, though many stages have work for only one."""

    def process_bundle(self, inputs: dict[str, Any], *arguments: Any, **keywords: Any) -> Any:
        if len(inputs) == 1:
            ((name, buffer),) = inputs.items()
            shares = buffer.partition(self.bundle_context_manager.num_workers)
            busy = [share for share in shares if any(share)] or shares[:1]
            inputs = {name: _Partitioned(busy)}
            self._num_workers = len(busy)
        else:
            self._num_workers = self.bundle_context_manager.num_workers
        return super().process_bundle(inputs, *arguments, **keywords)
