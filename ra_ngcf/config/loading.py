"""A YAML file and `--set` overrides → a Config, or one message that says what is wrong."""

import re
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml
from pydantic import BaseModel, ValidationError

from ra_ngcf.config.settings import Config
from ra_ngcf.errors import UserError, nearest

TEXT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class _Loader(yaml.SafeLoader):
    """Leaves every scalar but null as text, for the setting's own type to read: YAML would make `007` seven."""

    yaml_implicit_resolvers: typing.ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key, _ in node.value if keys.count(key.value) > 1]:
            raise yaml.MarkedYAMLError(
                problem=f"'{repeated[0].value}' is given twice", problem_mark=repeated[-1].start_mark
            )
        return super().construct_mapping(node, deep)


def encoding_of(content: bytes, name: object) -> str:
    """UTF-8 wherever that decodes it: ranking by how natural the text looks misreads unusual ids."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=TEXT_ENCODINGS, threshold=100)
    found = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if not found or (found.encoding == "cp1252" and re.search("Ã[\xa0-\xbf]", str(found))):  # UTF-8's é, read wrongly
        raise UserError(
            f"{name} is not all UTF-8, all UTF-16 or all Windows-1252. Name its encoding, or save it as UTF-8."
        )
    return found.encoding


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. `ra-ngcf init FILE` writes a config to start from."
        ) from None
    settings = _parse(content.decode(encoding_of(content, path)), str(path))
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold keys and values, such as `lake: lake`.")
    return settings


def load(given: str | Path | dict[str, Any], overrides: Iterable[str] = ()) -> Config:
    """From a file, or from its settings, whose relative paths then start from the working directory."""
    if isinstance(given, dict):
        return build(overridden(given, overrides), Path("settings"))
    return build(overridden(Path(given), overrides), Path(given))


def overridden(path: Path | dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """The file's settings. Each override is `dotted.key=value`, with the value in YAML."""
    changes = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"--set takes dotted.key=value, not '{override}'.")
        is_sql = key.strip().endswith((".where", ".eligible")) and value != "null" and not value.startswith('"')
        changes[key.strip()] = value if is_sql else _parse(value, f"--set {key}")
    return changed(path if isinstance(path, dict) else read_yaml(path), changes)


def changed(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A copy with the dotted keys set."""
    for key, value in changes.items():
        head, dot, rest = key.partition(".")
        inner = settings.get(head) if isinstance(settings.get(head), dict) else {}
        if dot:
            value = {**inner, rest: value} if head in ("conf", "set") else changed(inner, {rest: value})  # type: ignore[dict-item,arg-type]
        settings = {**settings, head: value}
    return settings


def build(settings: dict[str, Any], path: Path) -> Config:
    """An empty section is one left out."""
    return validated(Config, {key: value for key, value in settings.items() if value is not None}, path)


def validated[Model: BaseModel](model: type[Model], settings: dict[str, Any], path: Path) -> Model:
    try:
        return model.model_validate(settings, context={"folder": path.absolute().parent})
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise UserError(f"{path}: " + "; ".join(_explain(model, dict(problem)) for problem in problems[:3])) from None


def section_of(annotation: Any) -> type[BaseModel] | None:
    """The class of a setting that has keys of its own."""
    kinds = (annotation, *typing.get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _explain(model: type[BaseModel], problem: dict[str, Any]) -> str:
    *parents, last = [str(part) for part in problem["loc"]] or [""]
    key = ".".join([*parents, last])
    if problem["type"] == "extra_forbidden":
        for parent in filter(lambda parent: not parent.isdigit(), parents):
            if parent in model.model_fields:  # and not a list's name
                model = section_of(model.model_fields[parent].annotation) or model
        return f"unknown key {key}; did you mean {'.'.join([*parents, nearest(last, model.model_fields)])}?"
    if problem["type"] == "missing":
        return f"{key}{'.path' if key == 'interactions' else ''} is required"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "model_type":
        return f"{key} takes keys and values, as in {last}: {{key: value}}, not {problem['input']!r}"
    return f"{key}: {problem['msg']}, not {problem['input']!r:.80}"


def _parse(text: str, name: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise UserError(f"{name} is not valid YAML{f' on line {mark.line + 1}' if mark else ''}: {problem}.") from None
