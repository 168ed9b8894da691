"""Calls between a process and one of its helpers, over a pair of pipes."""

import pickle
import traceback
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from yoloprep.errors import explained


class Gone(Exception):
    """The process at the other end has ended."""


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class _Answer(NamedTuple):
    result: Any = None
    error: Exception | None = None


class Channel:
    """Either end may call the other, also while it answers a call. One thread at a time uses it."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], host: Any = None) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self.host = host  # the first argument of the functions that the other end calls

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What `function(host, *arguments)` returns or raises at the other end."""
        self._send(_Call(function, arguments))
        answer = self.serve()
        if answer.error:
            raise answer.error
        return answer.result

    def serve(self) -> _Answer:
        """Answers calls, until an answer arrives or the other end is gone."""
        while isinstance(message := self._receive(), _Call):
            self._send(self._answer(message))
        return message

    def _answer(self, call: _Call) -> _Answer:
        try:
            with explained():
                return _Answer(call.function(self.host, *call.arguments))
        except Gone:
            raise
        except Exception as error:
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
            return _Answer(error=error)

    def _send(self, message: _Call | _Answer) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)  # first, so that no half message is ever sent
        try:
            self._outgoing.write(data)
            self._outgoing.flush()
        except OSError, ValueError:
            raise Gone from None

    def _receive(self) -> _Call | _Answer:
        try:
            message: _Call | _Answer = pickle.load(self._incoming)
        except EOFError, pickle.UnpicklingError:
            raise Gone from None
        return message
