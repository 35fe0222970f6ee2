"""pyhf's calculators, on histinfer's statistics and ensembles.

A pair of distributions is that of the tested hypothesis and then the other one: for `q0`, background alone
comes first. The statistic is signed so that a larger value speaks against the tested hypothesis.
"""

import math
from collections.abc import Callable
from typing import Any

import pyhf

from histinfer.compat.arguments import Value, analysed, checked, edits_of, question_of, strength, tensor
from histinfer.compat.distributions import Adapter, AsymptoticDistribution, EmpiricalDistribution
from histinfer.errors import InputError
from histinfer.inference import frequentist
from histinfer.methods.analysis import Analysis
from histinfer.methods.calculator import Calculator, Goal, calculator_for
from histinfer.methods.distribution import SIGMAS, Gaussian, significance_of
from histinfer.methods.hypotest import HypoTest, Question


def tested_first(test: HypoTest) -> tuple[Any, Any]:
    discovery = test.question is Question.DISCOVERY
    return (test.background, test.signal) if discovery else (test.signal, test.background)


def ensemble_test(calculator: Calculator, mu: float) -> HypoTest:
    """With the toys that were asked for, or else with those that `precision` needs."""
    precision = calculator.analysis.options.precision or frequentist.PRECISION

    def goals(test: HypoTest) -> list[Goal]:
        return [Goal(test.observed_log_p(), precision), *frequentist.band_goals(test, "cls", precision)]

    return frequentist.sharpened(calculator, mu, goals)


class _Calculator:
    def __init__(
        self, data: Any, pdf: Any, edits: tuple[Any, Any, Any], test_stat: str, options: dict[str, Any]
    ) -> None:
        self.data, self.pdf, self.test_stat, self.options = data, pdf, test_stat, options
        config = pdf.config
        suggestions = config.suggested_init, config.suggested_bounds, config.suggested_fixed
        self.init_pars, self.par_bounds, self.fixed_params = (
            suggested() if given is None else given
            for suggested, given in zip(suggestions, edits_of(*edits), strict=True)
        )

    def _analysed(self, answer: Callable[[Analysis], Value], progress: bool = False, **more: Any) -> Value:
        edits = edits_of(self.init_pars, self.par_bounds, self.fixed_params)
        return analysed(answer, self.data, self.pdf, edits, self.test_stat, self.options | more, progress)

    def pvalues(
        self, teststat: Any, sig_plus_bkg_distribution: Adapter, bkg_only_distribution: Adapter
    ) -> tuple[Any, Any, Any]:
        """CLs+b, CLb and CLs. The ratio is taken in logarithms, so it is never 0/0."""
        both = sig_plus_bkg_distribution, bkg_only_distribution
        test = HypoTest(Question.EXCLUSION, math.nan, float(teststat), *(d.distribution for d in both))
        cls = frequentist.probability(test.observed_log_p())
        return both[0].pvalue(teststat), both[1].pvalue(teststat), tensor(cls)

    def expected_pvalues(
        self, sig_plus_bkg_distribution: Adapter, bkg_only_distribution: Adapter
    ) -> list[list[Any]]:
        """The bands of CLs+b, CLb and CLs: five rising values each."""
        both = sig_plus_bkg_distribution, bkg_only_distribution
        edges = [self.pvalues(both[1].expected_value(-sigmas), *both) for sigmas in SIGMAS]
        return [sorted(band, key=float) for band in zip(*edges, strict=True)]


class AsymptoticCalculator(_Calculator):
    """As pyhf's. `statistic` may also be "lep", "tev" or "marginal"; then `teststatistic` is q itself."""

    def __init__(
        self,
        data: Any,
        pdf: Any,
        init_pars: Any = None,
        par_bounds: Any = None,
        fixed_params: Any = None,
        test_stat: str = "qtilde",
        calc_base_dist: str = "normal",
        **options: Any,
    ) -> None:
        options = {"method": "asymptotic"} | checked(options)
        if options["method"] != "asymptotic":
            raise InputError(f"The method {options['method']!r} needs a ToyCalculator.")
        super().__init__(data, pdf, (init_pars, par_bounds, fixed_params), test_stat, options)
        self.calc_base_dist = calc_base_dist
        self.sqrtqmuA_v: Any = None
        self.fitted_pars: Any = None
        self._last: tuple[float, Gaussian, Gaussian] | None = None

    def teststatistic(self, poi_test: Any) -> Any:
        """For "lhc", √q − √q_A, or (q − q_A)/2√q_A where q̃ exceeds q_A."""
        question = question_of(self.test_stat)
        mu = strength(question, poi_test)

        def answer(analysis: Analysis) -> tuple[HypoTest, Any]:
            test = Calculator(analysis, question).test(mu)
            tested, true = (0.0, mu) if question is Question.DISCOVERY else (mu, 0.0)
            profile = analysis.profile
            fits = pyhf.infer.calculators.HypoTestFitResults(
                asimov_pars=tensor(profile.theta(true)),
                free_fit_to_data=tensor(profile.free.theta[0]),
                free_fit_to_asimov=tensor(profile.theta(true)),
                fixed_poi_fit_to_data=tensor(profile.theta(tested)),
                fixed_poi_fit_to_asimov=tensor(analysis.asimov(true).theta(tested)),
            )
            return test, fits

        test, self.fitted_pars = self._analysed(answer)
        tested, other = tested_first(test)
        if self.options.get("statistic", "lhc") != "lhc":
            self._last = mu, tested, other
            return tensor(test.observed)
        # pyhf's variable is the significance of the observation, less that of the Asimov data.
        self.sqrtqmuA_v, self._last = tensor(other.mean), (mu, Gaussian(-other.mean, 1), Gaussian(0, 1))
        return tensor(max(significance_of(tested.log_tail(test.observed).value), 0) - other.mean)

    def distributions(self, poi_test: Any) -> tuple[AsymptoticDistribution, AsymptoticDistribution]:
        if self.calc_base_dist not in ("normal", "clipped_normal"):
            raise InputError(f"calc_base_dist must be normal or clipped_normal, not {self.calc_base_dist!r}.")
        if self._last is None or self._last[0] != strength(question_of(self.test_stat), poi_test):
            self.teststatistic(poi_test)
        assert self._last is not None
        _, tested, other = self._last
        clipped = self.calc_base_dist == "clipped_normal" and self.sqrtqmuA_v is not None
        cutoff = tested.mean if clipped else -math.inf
        return AsymptoticDistribution(tested, cutoff), AsymptoticDistribution(other, cutoff)


class ToyCalculator(_Calculator):
    """As pyhf's, with any `statistic`, and the ensemble `method="frequentist"` or `"hybrid"`.

    With `ntoys=None` it sums over the counts where it can, and otherwise draws toys until `precision` is met.
    """

    def __init__(
        self,
        data: Any,
        pdf: Any,
        init_pars: Any = None,
        par_bounds: Any = None,
        fixed_params: Any = None,
        test_stat: str = "qtilde",
        ntoys: int | None = 2000,
        track_progress: bool = True,
        **options: Any,
    ) -> None:
        options = {"method": "frequentist"} | checked(options)
        if options["method"] not in ("frequentist", "hybrid"):
            raise InputError(f"The ensemble must be frequentist or hybrid, not {options['method']!r}.")
        super().__init__(data, pdf, (init_pars, par_bounds, fixed_params), test_stat, options)
        self.ntoys, self.track_progress = ntoys, track_progress

    def teststatistic(self, poi_test: Any) -> Any:
        question = question_of(self.test_stat)
        mu = strength(question, poi_test)
        return tensor(self._analysed(lambda a: Calculator(a, question).observed(mu), method="asymptotic"))

    def distributions(
        self, poi_test: Any, track_progress: bool | None = None
    ) -> tuple[EmpiricalDistribution, EmpiricalDistribution]:
        question = question_of(self.test_stat)
        mu = strength(question, poi_test)
        test = self._analysed(
            lambda analysis: ensemble_test(calculator_for(analysis, question, analysis.options.method), mu),
            self.track_progress if track_progress is None else track_progress,
            toys=self.ntoys,
        )
        tested, other = tested_first(test)
        return EmpiricalDistribution(tested, self.ntoys), EmpiricalDistribution(other, self.ntoys)
