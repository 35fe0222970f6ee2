"""JSON Patch (RFC 6902) that copies only along the patched paths, so signal points share their background."""

import re
from typing import Any

from histinfer.errors import InputError
from histinfer.io.schema import choices

_NEEDS = {
    "add": "value",
    "replace": "value",
    "test": "value",
    "move": "from",
    "copy": "from",
    "remove": "path",
}
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")


def measurement_index(names: list[str], wanted: str | None) -> int:
    """Where the wanted measurement is among those of a workspace; the first one by default."""
    if not names:
        raise InputError("there are no measurements. Add one that names the parameter of interest.")
    if wanted is None:
        return 0
    if wanted not in names:
        raise InputError(f"there is no measurement {wanted!r}. Choose from {choices(wanted, names)}.")
    if names.count(wanted) > 1:
        raise InputError(f"several measurements are named {wanted!r}. Rename all but one.")
    return names.index(wanted)


def patched(
    workspace: dict[str, Any], operations: Any, measurement: str | None, origin: str
) -> dict[str, Any]:
    """The workspace after one patch. Neither argument is changed, and the result shares parts with both."""
    if not isinstance(operations, list | tuple):
        is_set = isinstance(operations, dict) and "patches" in operations
        way_out = "Give a patchset with --patchset." if is_set else 'Write it as [{"op": ..., "path": ...}].'
        raise InputError(f"{origin}: a patch is a JSON list of operations, and this is not. {way_out}")
    for number, operation in enumerate(operations, 1):
        try:
            workspace = _apply(workspace, operation, measurement)
        except InputError as error:
            raise InputError(f"{origin}: operation {number} of the patch: {error}") from None
    return workspace


def _apply(workspace: dict[str, Any], operation: Any, measurement: str | None) -> dict[str, Any]:
    op = operation.get("op") if isinstance(operation, dict) else None
    if not isinstance(op, str) or op not in _NEEDS:
        raise InputError(f"its 'op' is {op!r}. Use one of {', '.join(_NEEDS)}.")
    for key in ("path", _NEEDS[op]):
        if key not in operation:
            raise InputError(f"{op!r} needs {key!r}. Add it.")
    path = _steps(operation["path"], workspace, measurement)
    value = operation.get("value")
    try:
        if op == "test":
            if _get(workspace, path) != value:
                raise LookupError("the value there is another")
            return workspace
        if op in ("move", "copy"):
            source = _steps(operation["from"], workspace, measurement)
            value = _get(workspace, source)
            if op == "move":
                if path == source:
                    return workspace
                if path[: len(source)] == source:
                    raise LookupError("a part cannot be moved into itself")
                workspace = _edited(workspace, source, "remove", None)
        result = _edited(workspace, path, op, value) if path else value
        if not isinstance(result, dict):
            raise LookupError("no workspace would be left")
    except LookupError as error:
        raise InputError(
            f"{op!r} at {operation['path']!r} does not apply: {error}. "
            "Check that it was made for this workspace."
        ) from None
    return result


def _steps(pointer: Any, workspace: dict[str, Any], measurement: str | None) -> list[str]:
    """The keys of a JSON Pointer, with pyhf's /parameters standing for those of the measurement."""
    if not isinstance(pointer, str) or pointer[:1] not in ("", "/"):
        raise InputError(f"{pointer!r} is not a path. Write it as in '/channels/0/samples/0'.")
    steps = [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
    if steps[:1] != ["parameters"]:
        return steps
    try:
        names = [str(entry["name"]) for entry in workspace["measurements"]]
    except (KeyError, TypeError):
        raise InputError(
            "/parameters needs a list of named measurements. Add one to the workspace."
        ) from None
    return ["measurements", str(measurement_index(names, measurement)), "config", *steps]


def _key(node: Any, step: str, *, new: bool = False) -> Any:
    """The key or index of `node` that `step` names. A `new` one need not exist yet."""
    if isinstance(node, dict):
        if new or step in node:
            return step
    elif isinstance(node, list | tuple):
        if new and step == "-":
            return len(node)
        if _INDEX.fullmatch(step) and int(step) < len(node) + new:
            return int(step)
        raise LookupError(f"a list of {len(node)} entries has no index {step}")
    raise LookupError(f"there is no {step!r}")


def _get(node: Any, steps: list[str]) -> Any:
    for step in steps:
        node = node[_key(node, step)]
    return node


def _edited(node: Any, steps: list[str], op: str, value: Any) -> Any:
    step, *rest = steps
    inserts = not rest and op not in ("replace", "remove")
    key = _key(node, step, new=inserts)
    copy = dict(node) if isinstance(node, dict) else list(node)
    if rest:
        copy[key] = _edited(node[key], rest, op, value)
    elif op == "remove":
        del copy[key]
    elif inserts and isinstance(copy, list):
        copy.insert(key, value)
    else:
        copy[key] = value
    return copy
