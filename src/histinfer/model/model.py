"""A likelihood with its data and its names."""

import copy
import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from histinfer.engine.arrays import Flags, Floats
from histinfer.engine.likelihood import Box, Likelihood
from histinfer.errors import InputError
from histinfer.model.flatten import Interpolation, flatten
from histinfer.model.parameters import ParameterSet, ordered_channels, parameter_sets
from histinfer.model.spec import Specification


class SampleCells(NamedTuple):
    channel: str
    sample: str
    cells: slice  # in `Likelihood.yields`


def box_of(sets: dict[str, ParameterSet]) -> Box:
    lower, upper = np.array([bounds for p in sets.values() for bounds in p.bounds], float).T.copy()
    init = np.array([value for p in sets.values() for value in p.inits], float)
    free = ~np.array([fixed for p in sets.values() for fixed in p.fixed], bool) & (lower < upper)
    return Box(init, lower, upper, free)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `histinfer.load` returns. Parameters and data are in pyhf's order."""

    likelihood: Likelihood
    data: Floats  # the counts, then the auxiliary data
    poi: str  # empty if there is none, and then the model can only be fitted
    parameters: dict[str, ParameterSet]
    channels: dict[str, slice]  # the bins of each
    samples: list[SampleCells]
    auxiliary_channels: frozenset[str] = field(default=frozenset())
    blind: bool = False  # whether Asimov data stand in for the observations

    @classmethod
    def compile(cls, spec: Specification, interpolation: Interpolation = Interpolation()) -> Self:  # noqa: B008
        """The counts of a channel without observation are NaN until `blinded` replaces them."""
        channels = ordered_channels(spec)
        sets = parameter_sets(channels, spec.settings)
        likelihood = Likelihood(flatten(channels, sets, interpolation), box_of(sets), sets[spec.poi].start)
        return cls.assemble(spec, sets, likelihood)

    @classmethod
    def assemble(cls, spec: Specification, sets: dict[str, ParameterSet], likelihood: Likelihood) -> Self:
        """Give a likelihood the names and the data of its specification."""
        counts: list[float] = []
        bins, samples, n_cells = {}, [], 0
        for channel in ordered_channels(spec):
            size = len(channel.samples[0].data)
            bins[channel.name] = slice(len(counts), len(counts) + size)
            counts += spec.observations.get(channel.name, [math.nan] * size)
            for sample in channel.samples:
                samples.append(SampleCells(channel.name, sample.name, slice(n_cells, n_cells + size)))
                n_cells += size
        data = np.array(counts + [value for p in sets.values() for value in p.auxdata], float)
        return cls(likelihood, data, spec.poi, sets, bins, samples, spec.auxiliary_channels)

    def __repr__(self) -> str:
        sizes = f"{len(self.channels)} channels, {self.likelihood.n_bins} bins, {len(self.names)} parameters"
        return f"<histinfer.Model: {sizes}, testing {self.poi!r}>"

    @cached_property
    def names(self) -> list[str]:
        """One for each parameter, as in pyhf: `name`, or `name[bin]`."""
        return [
            f"{p.name}[{i}]" if p.per_bin else p.name for p in self.parameters.values() for i in range(p.size)
        ]

    @cached_property
    def digest(self) -> str:
        """Of all that shapes a result: the likelihood, the starts and bounds, and the data."""
        data = self.data.astype(
            "<f4" if self.blind else "<f8"
        )  # the last digits of Asimov data vary by processor
        parts = [*self.likelihood.fingerprint(), data.tobytes()]
        return hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in parts)).hexdigest()

    @cached_property
    def signal_bins(self) -> Flags:
        """The bins whose rate depends on the strength."""
        if not self.poi:
            raise InputError("The model has no parameter of interest. Choose one with poi=NAME.")
        likelihood = self.likelihood
        theta = likelihood.landmarks()
        moved: Flags = likelihood.rates(likelihood.at(theta, 1)) != likelihood.rates(likelihood.at(theta, 0))
        return np.asarray(moved.any(axis=0))

    def describe_bin(self, index: int) -> str:
        name, bins = next((name, bins) for name, bins in self.channels.items() if index < bins.stop)
        return f"bin {index - bins.start} of the channel {name!r}"

    def twice_nll(self, nll: float) -> float:
        """−2 ln L with pyhf's constants, from the engine's `nll` on this model's data."""
        counts = self.data[self.likelihood.counted]
        weights = self.likelihood.normals["weight"]
        perfect = sum(n - n * math.log(n) + math.lgamma(n + 1) for n in counts.tolist() if n > 0)
        return float(2 * (nll + perfect) + np.log(2 * np.pi / weights[weights > 0]).sum())

    def with_data(self, data: Floats) -> Self:
        return replace(self, data=np.array(data, float))

    def blinded(self, mu: float = 0.0) -> Self:
        """With the Asimov data of the initial values and the strength `mu` as the observations."""
        likelihood = self.likelihood
        theta = likelihood.at(likelihood.box.init, mu)
        negative = np.flatnonzero(likelihood.rates(theta)[0] < 0)
        if len(negative):
            raise InputError(
                f"There are no Asimov data at {self.poi} = {mu:g}: the expected count in "
                f"{self.describe_bin(negative[0])} is negative at the initial values."
            )
        return replace(self, data=likelihood.expected(theta)[0], blind=True)

    def fixing(self, settings: Iterable[str]) -> Self:
        """Hold parameters constant. Each setting is `NAME` or `NAME=VALUE`, and NAME may be a glob."""
        init, lower, upper, free = copy.deepcopy(self.likelihood.box)
        for setting in settings:
            chosen, value = self._chosen(setting), None
            if not chosen.any() and "=" in setting:
                pattern, _, text = setting.rpartition("=")
                chosen, value = self._chosen(pattern.strip()), _number(text, setting)
            if not chosen.any():
                raise InputError(
                    f"--fix {setting}: no parameter has such a name. `histinfer fit` lists them."
                )
            free[chosen] = False
            init[chosen] = init[chosen] if value is None else value
        return replace(self, likelihood=self.likelihood.within(Box(init, lower, upper, free)))

    def _chosen(self, pattern: str) -> Flags:
        """An exact name wins, since `name[0]` is also a glob. A glob leaves the strength free."""
        owners = [p.name for p in self.parameters.values() for _ in range(p.size)]
        exact = np.array([pattern in pair for pair in zip(owners, self.names, strict=True)])
        globbed = [owner != self.poi and fnmatchcase(owner, pattern) for owner in owners]
        return exact if exact.any() else np.array(globbed)


def _number(text: str, setting: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"--fix {setting}: {text!r} is not a number. Write NAME or NAME=VALUE.")
    return value
