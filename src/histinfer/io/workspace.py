"""From a workspace and its patches to a checked specification."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from histinfer.errors import InputError
from histinfer.io import checks, schema
from histinfer.io.auxiliary import is_auxiliary
from histinfer.io.files import FilePath, describe, is_xml, parse_json, read_bytes, read_json
from histinfer.io.patches import measurement_index, patched
from histinfer.model.spec import Specification

Source = FilePath | Mapping[str, Any]
Patch = FilePath | Sequence[Mapping[str, Any]]


def read_workspace(source: Source, *, measurement: str | None = None) -> dict[str, Any]:
    """The unchecked workspace in a JSON or top-level XML file, standard input ("-") or a dict (copied).

    `measurement` matters only to XML, where a measurement can change the channels.
    """
    if isinstance(source, str | os.PathLike):
        content = read_bytes(source)
        if is_xml(content):
            from histinfer.io.histfactory import read_xml  # uproot takes a third of a second to import

            return read_xml(content, source, measurement=measurement)
        workspace = parse_json(content, describe(source))
    else:
        workspace = read_json(source)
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
    workspace: dict[str, Any],
    *,
    measurement: str | None = None,
    poi: str | None = None,
    blind: bool = False,
    origin: str = "the workspace",
) -> Specification:
    """Check one measurement of a workspace, which may lack observations if `blind`. `origin` names it."""
    try:
        typed = schema.convert(workspace, schema.Workspace, "a pyhf workspace")
        sets = checks.check_channels(typed.channels)
        config = typed.measurements[
            measurement_index([m.name for m in typed.measurements], measurement)
        ].config
        auxiliary = frozenset(channel.name for channel in typed.channels if is_auxiliary(channel))
        optional = {channel.name for channel in typed.channels if blind} - auxiliary
        observations = checks.check_observations(typed.channels, typed.observations, optional=optional)
        settings = checks.check_settings(config.parameters, sets)
        poi = config.poi if poi is None else poi
        checks.check_poi(poi, sets)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return Specification(typed.channels, settings, poi, observations, auxiliary)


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
    workspace = apply_patches(
        read_workspace(source, measurement=measurement), patches, measurement=measurement
    )
    origin = " with ".join([describe(source), *(describe(patch, "patch") for patch in patches)])
    return specify(workspace, measurement=measurement, poi=poi, blind=blind, origin=origin)
