"""YAML files, read as people type them."""

import re
from typing import Any, NamedTuple

import yaml

from yoloprep.errors import DataError
from yoloprep.storage import files
from yoloprep.storage.encoding import decode

MAX_YAML_BYTES = 4 * 2**20
MAX_DEPTH = 20

# In double quotes YAML would read the \t of "C:\train" as a tab.
_QUOTED_WINDOWS_PATH = re.compile(r'"(?:[A-Za-z]:|\.\.?)\\[^"\n]*"')
_AS_TYPED = str.maketrans({"\t": "  ", "\xa0": " ", "\x1a": ""})


class _Loader(yaml.CBaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would keep the last of two values, and drop the first in silence."""
        seen: dict[str, Any] = {}
        for key, value in node.value:
            if isinstance(key.value, str):
                stated = self.construct_object(value, deep)
                if seen.setdefault(key.value, stated) is not stated and not _same(seen[key.value], stated):
                    problem = f"it states {key.value} twice"
                    raise yaml.constructor.ConstructorError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _same(first: Any, second: Any) -> bool:
    """Only flat values are compared: with aliases, a small file can nest a vast one."""
    items = first.values() if isinstance(first, dict) else first
    return all(isinstance(item, str) for item in items) and bool(first == second)


class Yaml(NamedTuple):
    values: dict[str, Any]  # the top-level mapping, its keys in lower case
    assumed_encoding: str | None


def read_yaml(path: str) -> Yaml:
    """Every scalar stays text: a class may be called `no` or `007`."""
    text, assumed_encoding = decode(files.read(path, MAX_YAML_BYTES))
    text = text.translate(_AS_TYPED)
    text = _QUOTED_WINDOWS_PATH.sub(lambda found: re.sub(r"\\+", "/", found[0]), text)
    try:
        _refuse_deep_nesting(path, text)
        document = yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise DataError(f"{place} is not valid YAML: {problem}. Correct it.") from None
    if not isinstance(document, dict):
        raise DataError(f"{path} must hold lines of `key: value`, with a space after each colon.")
    return Yaml({key.lower(): value for key, value in document.items()}, assumed_encoding)


def _refuse_deep_nesting(path: str, text: str) -> None:
    """Before loading, which would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise DataError(f"{path} nests over {MAX_DEPTH} levels deep. Check that it is the right file.")


def write_yaml(path: str, document: dict[str, Any]) -> None:
    files.write_if_changed(path, yaml.safe_dump(document, allow_unicode=True, sort_keys=False).encode())
