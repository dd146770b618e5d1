"""Holds the admin API's answers to docs/openapi.yaml."""

import functools
import re
from pathlib import Path
from typing import Any

import jsonschema
import yaml

ROOT = Path(__file__).parents[3]

Part = dict[str, Any]


def _expanded(part: Any, whole: Part) -> Any:
    """With each reference in place, and objects closed: clients must bear with a field that the
    file lacks, but the server may not send one."""
    if isinstance(part, list):
        return [_expanded(item, whole) for item in part]
    if not isinstance(part, dict):
        return part
    made = {key: _expanded(value, whole) for key, value in part.items() if key != "$ref"}
    if "$ref" in part:
        target = functools.reduce(dict.__getitem__, part["$ref"].split("/")[1:], whole)
        made = {**_expanded(target, whole), **made}
    return {"additionalProperties": False, **made} if "properties" in made else made


@functools.cache
def _document() -> Part:
    whole = yaml.load((ROOT / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)
    return dict(_expanded(whole, whole))


@functools.cache
def operations() -> dict[tuple[str, str], Part]:
    """By method and path, in which `*` stands for each parameter."""
    return {(method.upper(), re.sub(r"{\w+}", "*", path)): operation
            for path, item in _document()["paths"].items()
            for method, operation in item.items() if method != "parameters"}


def schema_of(message: Part) -> Part:
    return dict(message["content"]["application/json"]["schema"])


def _responses(method: str, target: str) -> Part:
    for (its_method, path), operation in operations().items():
        if its_method == method and re.fullmatch(path.replace("*", "[^/]+"), target.split("?")[0]):
            return dict(operation["responses"])
    return {"4XX": _document()["components"]["responses"]["Refused"]}


def check_answer(method: str, target: str, status: int, answer: object) -> None:
    responses = _responses(method, target)
    response = responses.get(str(status)) or responses.get(f"{status // 100}XX")
    assert response, f"docs/openapi.yaml has no {status} for {method} {target}"
    jsonschema.Draft202012Validator(schema_of(response)).validate(answer)
