"""From a workspace and its patches to a checked specification."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from histinfer.errors import InputError
from histinfer.io import checks, schema
from histinfer.io.auxiliary import is_auxiliary
from histinfer.io.files import FilePath, describe, is_xml, parse_json, read_bytes, read_json
from histinfer.io.patches import measurement_index, patched
from histinfer.io.quick import specify_quickly
from histinfer.model.spec import Specification

Source = FilePath | Mapping[str, Any]
Patch = FilePath | Sequence[Mapping[str, Any]]


def read_workspace(source: Source, *, measurement: str | None = None) -> dict[str, Any]:
    """The unchecked workspace in a JSON or top-level XML file, standard input ("-") or a dict (copied).

    `measurement` matters only to XML, where a measurement can change the channels.
    """
    if isinstance(source, str | os.PathLike):
        return _parse(read_bytes(source), source, measurement)
    return _as_workspace(read_json(source), source)


def _parse(content: bytes, path: FilePath, measurement: str | None) -> dict[str, Any]:
    if is_xml(content):
        from histinfer.io.histfactory import read_xml  # uproot takes a third of a second to import

        return read_xml(content, path, measurement=measurement)
    return _as_workspace(parse_json(content, describe(path)), path)


def _as_workspace(workspace: Any, source: Source) -> dict[str, Any]:
    if not isinstance(workspace, dict) or "patches" in workspace:
        raise InputError(
            f"{describe(source)}: not a workspace, which is a JSON object with channels. "
            "Give a patch with --patch, and a patchset with --patchset."
        )
    return workspace


def apply_patches(
    workspace: dict[str, Any], patches: Iterable[Patch], *, measurement: str | None = None
) -> dict[str, Any]:
    """The workspace after the patches, sharing the untouched parts with the original.

    A path under /parameters addresses the settings of `measurement`, as with pyhf's --patch.
    """
    for patch in patches:
        operations = read_json(getattr(patch, "patch", patch), "patch")  # jsonpatch's and pyhf's objects too
        workspace = patched(workspace, operations, measurement, describe(patch, "patch"))
    return workspace


def specify(
    workspace: dict[str, Any] | schema.Workspace,
    *,
    measurement: str | None = None,
    poi: str | None = None,
    blind: bool = False,
    origin: str = "the workspace",
) -> Specification:
    """Check one measurement of a workspace, which may lack observations if `blind`. `origin` names it."""
    try:
        typed = workspace
        if not isinstance(typed, schema.Workspace):
            typed = schema.convert(typed, schema.Workspace, "a pyhf workspace")
        modifiers = checks.check_channels(typed.channels)
        config = typed.measurements[
            measurement_index([m.name for m in typed.measurements], measurement)
        ].config
        auxiliary = frozenset(channel.name for channel in typed.channels if is_auxiliary(channel))
        optional = {channel.name for channel in typed.channels if blind} - auxiliary
        observations = checks.check_observations(typed.channels, typed.observations, optional=optional)
        settings = checks.check_settings(config.parameters, modifiers)
        poi = config.poi if poi is None else poi
        checks.check_poi(poi, modifiers)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return Specification(modifiers, settings, poi, observations, auxiliary)


def read_specification(
    source: Source,
    *,
    patches: Iterable[Patch] = (),
    measurement: str | None = None,
    poi: str | None = None,
    blind: bool = False,
) -> Specification:
    """Read, patch and check a workspace."""
    patches = [patches] if isinstance(patches, str | os.PathLike) else list(patches)
    origin = " with ".join([describe(source), *(describe(patch, "patch") for patch in patches)])
    check = partial(specify, measurement=measurement, poi=poi, blind=blind, origin=origin)
    if patches or not isinstance(source, str | os.PathLike):
        return check(
            apply_patches(read_workspace(source, measurement=measurement), patches, measurement=measurement)
        )
    content = read_bytes(source)
    return specify_quickly(content, check) or check(_parse(content, source, measurement))
