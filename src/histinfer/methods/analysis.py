"""A model with the options of one run, and the fits that all its methods share."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from histinfer.engine.arrays import Flags
from histinfer.errors import InputError
from histinfer.methods.fitter import Profile
from histinfer.methods.options import Options
from histinfer.model.model import Model
from histinfer.toys.runner import Runner

Value = TypeVar("Value")


@dataclass
class Tally:
    """What a result reports of the work behind it."""

    toys: int = 0
    failed_fits: int = 0
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(self, other: "Tally") -> None:
        self.toys += other.toys
        self.failed_fits += other.failed_fits
        for text in other.notes:
            self.note(text)


class Analysis:
    def __init__(self, model: Model, options: Options, runner: Runner) -> None:
        self.model, self.options, self.runner = model, options, runner
        self.tally = Tally()
        self._memory: dict[Hashable, Any] = {}
        stated = float(model.likelihood.box.lower[model.likelihood.poi])
        self.floor = min(stated, 0.0) if options.test_stat == "q" else 0.0  # of μ̂
        self.likelihood = model.likelihood.floored(self.floor)

    def with_options(self, **changes: Any) -> Self:
        """Shares the fits and toys made so far, and keeps a tally of its own. Not for `test_stat`."""
        other = copy.copy(self)
        other.options, other.tally = replace(self.options, **changes), Tally()
        return other

    def of_model(self, model: Model) -> Self:
        """The same run, and the same tally, on other data."""
        other = type(self)(model, self.options, self.runner)
        other.tally = self.tally
        return other

    def for_band(self, mu: float = 0.0) -> Self:
        """The analysis whose expected band is this one's. Before the fit, that is the one of Asimov data."""
        return self if self.options.expected == "postfit" else self.of_model(self.model.blinded(mu))

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """`make()`, computed once for this model and data."""
        if key not in self._memory:
            self._memory[key] = make()
        value: Value = self._memory[key]
        return value

    @property
    def profile(self) -> Profile:
        """The fits to the observed data."""
        return self.remember("profile", lambda: Profile(self.likelihood, self.model.data))

    def asimov(self, mu: float) -> Profile:
        """The fits to the Asimov data of θ̂(μ), on which that point has nll = 0."""

        def make() -> Profile:
            theta = self.profile.theta(mu)
            return Profile(
                self.likelihood, self.likelihood.expected(theta)[0], np.vstack([theta, self.profile.minima])
            )

        return self.remember(("asimov", mu), make)

    @property
    def failed_fits(self) -> int:
        return self.tally.failed_fits + sum(
            int(v.failed[0]) for v in self._memory.values() if isinstance(v, Profile)
        )

    @cached_property
    def scale(self) -> float:
        """A first guess at σ(μ̂), from the counts alone: the μ at which Σ (μs)²/(b + μs) is about 1."""
        likelihood = self.likelihood
        background, total = likelihood.rates(
            likelihood.at(np.tile(self.profile.theta(0), (2, 1)), np.array([0, 1]))
        )
        signal, background = np.abs(total - background), np.maximum(background, 0)
        if not signal.any():
            return 1.0
        mu = 1 / signal.sum()
        for _ in range(8):
            mu = np.sum(signal**2 / np.maximum(background + mu * signal, 1e-300)) ** -0.5
        return float(mu)

    @property
    def bare_bins(self) -> Flags:
        """The bins in which background alone expects nothing, so that one event there is a discovery."""
        return np.asarray(self.likelihood.rates(self.profile.theta(0))[0] == 0)

    def bare_signal(self, mu: float) -> float:
        """The events that the strength `mu` puts into those bins."""
        return (
            float(self.likelihood.rates(self.profile.theta(mu))[0][self.bare_bins].sum())
            if self.bare_bins.any()
            else 0.0
        )

    def require_possible(self) -> None:
        """Refuse data whose likelihood is 0 everywhere."""
        model, likelihood = self.model, self.model.likelihood
        counts = model.data[: likelihood.n_bins]
        if np.isnan(counts).any():
            raise InputError(
                f"There is no observation in {model.describe_bin(int(np.isnan(counts).argmax()))}. Use --data asimov."
            )
        points = likelihood.landmarks()
        if likelihood.box.free[
            likelihood.poi
        ]:  # an interfering signal may cancel the background at one strength
            points = np.vstack([points, likelihood.at(points, 0.5)])
        hopeless = np.flatnonzero((counts > 0) & ~likelihood.rates(points).any(axis=0))
        if len(hopeless):
            raise InputError(
                f"There are {counts[hopeless[0]]:g} events in {model.describe_bin(hopeless[0])}, where no sample "
                "expects any, so the likelihood is 0. Merge or drop the bin, or give it a background."
            )

    def require_testable(self) -> None:
        """Refuse a model in which the strength cannot be tested."""
        self.require_possible()
        model, likelihood = self.model, self.model.likelihood
        if not likelihood.box.free[likelihood.poi]:
            raise InputError(
                f"The parameter of interest {model.poi!r} is fixed. Free it in the measurement, or choose "
                "another with --poi."
            )
        if not model.signal_bins.any():
            raise InputError(
                f"The parameter of interest {model.poi!r} changes no expected count: its samples are empty. "
                "Add the signal with --patch, or choose another parameter with --poi."
            )
        if not np.isfinite(self.profile.at(0).nll[0]):
            worst = int(likelihood.rates(likelihood.at(likelihood.box.init, 0))[0].argmin())
            raise InputError(
                f"Without signal, the expected count in {model.describe_bin(worst)} is negative, and no fit "
                "could lift it. Merge or drop the bin."
            )
