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
from histinfer.model.parameters import Parameters
from histinfer.model.spec import Specification


class SampleCells(NamedTuple):
    channel: str
    sample: str
    cells: slice  # in `Likelihood.yields`


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `histinfer.load` returns. Parameters and data are in pyhf's order."""

    likelihood: Likelihood
    data: Floats  # the counts, then the auxiliary data
    poi: str  # empty if there is none, and then the model can only be fitted
    parameters: Parameters
    channels: dict[str, slice]  # the bins of each
    sample_names: dict[str, list[str]]  # by channel
    auxiliary_channels: frozenset[str] = field(default=frozenset())
    blind: bool = False  # whether Asimov data stand in for the observations

    @classmethod
    def compile(cls, spec: Specification) -> Self:
        """The counts of a channel without observation are NaN until `blinded` replaces them."""
        parameters = Parameters.of(spec.modifiers, spec.settings)
        arrays = flatten(spec.modifiers, parameters, Interpolation())
        return cls.assemble(
            spec, parameters, Likelihood(arrays, parameters.box(), parameters.places[spec.poi].start)
        )

    @classmethod
    def assemble(cls, spec: Specification, parameters: Parameters, likelihood: Likelihood) -> Self:
        """Give a likelihood the names and the data of its specification."""
        counts: list[float] = []
        bins, samples = {}, {}
        for channel in spec.modifiers.channels:
            size = len(channel.samples[0].data)
            bins[channel.name] = slice(len(counts), len(counts) + size)
            counts += spec.observations.get(channel.name, [math.nan] * size)
            samples[channel.name] = [sample.name for sample in channel.samples]
        data = np.concatenate([counts, parameters.table["auxdata"][parameters.constrained()]])
        return cls(likelihood, data, spec.poi, parameters, bins, samples, spec.auxiliary_channels)

    def __repr__(self) -> str:
        sizes = f"{len(self.channels)} channels, {self.likelihood.n_bins} bins, {len(self.names)} parameters"
        return f"<histinfer.Model: {sizes}, testing {self.poi!r}>"

    @cached_property
    def names(self) -> list[str]:
        """One for each parameter, as in pyhf: `name`, or `name[bin]`."""
        return self.parameters.names()

    @cached_property
    def samples(self) -> list[SampleCells]:
        samples, start = [], 0
        for channel, bins in self.channels.items():
            for name in self.sample_names[channel]:
                samples.append(
                    SampleCells(channel, name, slice(start, start := start + bins.stop - bins.start))
                )
        return samples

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
        owners = [
            name for name, place in self.parameters.places.items() for _ in range(place.start, place.stop)
        ]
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
