"""The signal points of a patchset on their workspace, which is read once for all of them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from histinfer.errors import InputError
from histinfer.io.files import describe, read_json
from histinfer.io.patches import patched
from histinfer.io.patchset import Point, Points, read_points
from histinfer.io.workspace import read_workspace, specify
from histinfer.model.model import Model


@dataclass(frozen=True)
class Background:
    """All that the points have in common. It travels to the workers of a cluster."""

    workspace: dict[str, Any]
    patches: list[tuple[str, Any]]  # the origin and the operations of each
    measurement: str | None
    poi: str | None
    blind: bool

    @classmethod
    def with_points(
        cls,
        source: Any,
        patchset: Any,
        *,
        patches: Iterable[Any] = (),
        measurement: str | None = None,
        poi: str | None = None,
        blind: bool = False,
    ) -> tuple[Self, Points]:
        if isinstance(source, Model | tuple):
            raise InputError("A model is already built: give a patchset with the workspace itself.")
        workspace = read_workspace(source, measurement=measurement)
        operations = [
            (describe(patch, "patch"), read_json(getattr(patch, "patch", patch), "patch"))
            for patch in ([patches] if isinstance(patches, str | os.PathLike) else patches)
        ]
        return cls(workspace, operations, measurement, poi, blind), read_points(patchset, workspace)

    def model(self, point: Point) -> Model:
        """The point's patch goes first, since its digest vouches only for the workspace as it was read."""
        workspace = point.apply(self.workspace, measurement=self.measurement)
        for origin, operations in self.patches:
            workspace = patched(workspace, operations, self.measurement, origin)
        return Model.compile(
            specify(
                workspace, measurement=self.measurement, poi=self.poi, blind=self.blind, origin=point.origin
            )
        )
