"""Their command line, with our trainer and validator."""

import ultralytics.cfg
from ultralytics.engine.model import Model

from yoloprep.errors import UsageError
from yoloprep.integrations.ultralytics.defaults import methods_with
from yoloprep.integrations.ultralytics.replacing import replaced


def run(arguments: list[str]) -> None:
    with replaced(Model, **methods_with(lambda *_: True)), replaced(ultralytics.cfg, ARGV=["yolo", *arguments]):
        try:
            ultralytics.cfg.entrypoint()
        except SyntaxError as error:  # their kind for a mistyped argument; their whole help follows its first lines
            raise UsageError(str(error).partition("Arguments received:")[0].strip()) from None
