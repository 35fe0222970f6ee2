"""`cls`: the test of one signal strength."""

from typing import Any

from histinfer.inference import frequentist
from histinfer.inference.frequentist import expected_band, probability
from histinfer.inference.run import run
from histinfer.methods.analysis import Analysis
from histinfer.methods.auto import choose
from histinfer.methods.calculator import BAND_EFFORT, FULL_EFFORT, Calculator, Goal, calculator_for
from histinfer.methods.hypotest import HypoTest, Question
from histinfer.results.verbs import ClsResult

_FAR = -9  # a ln CLs below this decides nothing, and is not worth a long run


def cls(model: Any, **options: Any) -> ClsResult:
    """CLs, CLs+b and CLb of the strength `test_poi`, with the expected band.

    `model` is what `load` takes or returns. The keywords are those of `load` and the command's options.
    """
    return run(cls_of, model, options)


def cls_of(analysis: Analysis) -> ClsResult:
    frequentist.refuse_bayes(analysis, "cls", "limit --method bayes")
    analysis.require_testable()
    options, choice = analysis.options, choose(analysis, Question.EXCLUSION)
    mu, precision = float(options.test_poi), options.precision or frequentist.PRECISION
    expecting = None if options.no_band else analysis.for_band()

    def band_goals(test: HypoTest) -> list[Goal]:
        return frequentist.band_goals(test, "cls", precision)

    def goals(test: HypoTest) -> list[Goal]:
        log_ps = [test.observed_log_p(rule) for rule in ("cls", options.rule)]
        observed = [
            Goal(log_p, precision, FULL_EFFORT if log_p.value > _FAR else 2 * BAND_EFFORT) for log_p in log_ps
        ]
        return observed + (band_goals(test) if expecting is analysis else [])

    calculator = calculator_for(analysis, Question.EXCLUSION, choice.method)
    test = band_test = frequentist.sharpened(calculator, mu, goals)
    if expecting not in (None, analysis):
        band_test = frequentist.sharpened(
            calculator_for(expecting, Question.EXCLUSION, choice.method), mu, band_goals
        )
    left_formulae = choice.why is not None and choice.method != "asymptotic"
    formula = Calculator(analysis, Question.EXCLUSION).test(mu) if left_formulae else None
    formula_band = Calculator(expecting, Question.EXCLUSION).test(mu) if left_formulae and expecting else None
    log_cls = test.observed_log_p("cls")
    return ClsResult(
        CLs_obs=probability(log_cls),
        CLs_error=probability(log_cls) * log_cls.error,
        CLs_exp=expected_band(band_test, "cls") if expecting else None,
        CLsb=probability(test.signal.log_tail(test.observed)),
        CLb=probability(test.background.log_tail(test.observed)),
        q_obs=frequentist.finite(test.observed),
        test_poi=mu,
        cl=options.cl,
        excluded=test.margin(options.rule, options.cl).value < 0,
        asymptotic_CLs_obs=probability(formula.observed_log_p()) if formula else None,
        asymptotic_CLs_exp=expected_band(formula_band, "cls") if formula_band else None,
        distributions=frequentist.histograms(calculator, test),
        **frequentist.made_by(analysis, choice),
    )
