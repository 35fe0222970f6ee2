"""Constrained per-bin factors, from StatError and ShapeSys, in the JSON form that has the same likelihood."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from histinfer.io.auxiliary import constraint_channel
from histinfer.io.histfactory.elements import Element
from histinfer.io.histfactory.parameters import Setting
from histinfer.io.histograms import Array

DEFAULT_BOUNDS = (1e-10, 10.0)  # pyhf's


class Use(NamedTuple):
    channel: str
    sample: dict[str, Any]
    errors: Array  # its part of the uncertainty, in proportion to the others'


@dataclass
class Gammas:
    """One factor γ per bin with one constraint, on the samples that use it."""

    name: str
    element: Element  # where it was first defined
    poisson: bool
    relative: Array  # the width r of each γ; 0 holds it at 1
    uses: list[Use] = field(default_factory=list)

    def write(self, settings: dict[str, Setting]) -> dict[str, Any] | None:
        """Add the modifiers to the samples. Returns the channel for the constraint, if it needs one."""
        nominal = np.array([use.sample["data"] for use in self.uses])
        relative = np.where(self._has_effect(nominal), self.relative, 0)
        free, total = relative > 0, nominal.sum(axis=0)
        derivable = bool(
            np.all(total[free] > 0)
        )  # pyhf finds r as error / yield, where the yield is positive
        held = {"bounds": [list(DEFAULT_BOUNDS) if is_free else [1.0, 1.0] for is_free in free]}
        if not self.poisson:
            if len({use.channel for use in self.uses}) > 1:
                raise self.element.fault(
                    "a Gaussian ShapeSys that channels share has no form in pyhf JSON. "
                    'Give it one name per channel, or ConstraintType="Poisson".'
                )
            errors = np.abs([use.errors for use in self.uses])
            norm = np.sqrt(np.sum(errors**2, axis=0))
            errors *= relative * abs(total) / np.where(norm > 0, norm, 1)  # so that √Σδ² / Σ yield = r
            self._add("staterror", errors.tolist())
            if not derivable:
                settings[self.name] = {**held, "sigmas": np.where(free, relative, 1).tolist(), "fixed": False}
        elif len(self.uses) == 1 and derivable:
            self._add("shapesys", [(relative * abs(total)).tolist()])
        else:
            self._add("shapefactor", [None] * len(self.uses))
            if not free.all():
                settings[self.name] = held
            return constraint_channel(self.name, (np.where(free, relative, 1) ** -2).tolist())
        return None

    def _has_effect(self, nominal: Array) -> Any:
        """The bins in which a sample can expect anything."""
        filled = np.any(nominal != 0, axis=0)
        if not filled.all():
            for modifier in (
                m for use in self.uses for m in use.sample["modifiers"] if m["type"] == "histosys"
            ):
                filled |= np.any(list(modifier["data"].values()), axis=0)
        return filled

    def _add(self, kind: str, data: list[Any]) -> None:
        for use, values in zip(self.uses, data, strict=True):
            use.sample["modifiers"].append({"name": self.name, "type": kind, "data": values})
