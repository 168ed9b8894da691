"""Beam's DaskRunner, with our steps streaming their elements, and each shuffle finished before the next step."""

from typing import Any

from apache_beam.runners.dask import dask_runner
from apache_beam.runners.dask.transform_evaluator import TRANSLATIONS, GroupByKey
from dask.graph_manipulation import wait_on


class DaskRunner(dask_runner.DaskRunner):
    """Beam's keeps what each step gives until the next shuffle is over, which is every part of the dataset."""

    def to_dask_bag_visitor(self, *arguments: Any) -> Any:
        visitor = super().to_dask_bag_visitor(*arguments)
        visit_as_beam_does = visitor.visit_transform

        def visit(node: Any) -> None:
            results_of = getattr(getattr(node.transform, "fn", None), "results_of", None)
            if results_of:
                (source,) = node.inputs
                visitor.bags[node] = visitor.bags[source.producer].map(results_of).flatten()
            else:
                visit_as_beam_does(node)
            if TRANSLATIONS.get(type(node.transform)) is GroupByKey:
                # Else a worker starts on a long step while the others wait for its share of the shuffle.
                visitor.bags[node] = wait_on(visitor.bags[node])

        visitor.visit_transform = visit
        return visitor
