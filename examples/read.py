"""The points of Read's talk "20+ Years of CLs" (2018), each as a figure."""

import numpy as np
from figures import Study, level
from scipy.special import xlogy

import histinfer

study = Study(__doc__)
STEP = 4 if study.quick else 1  # between the points of a curve
PRECISION = 0.1 if study.quick else 0.01
METHODS = {"lep": "hybrid", "tev": "hybrid", "lhc": "frequentist"}  # the ensemble of each statistic


def counting(n, s, b, *, sigma_s=0.0, sigma_b=0.0):
    """One channel for each entry of the lists. The uncertainties are Gaussian, in events."""

    def sample(name, i, value, sigma, *modifiers):
        error = [{"name": f"{name}_{i}", "type": "staterror", "data": [float(sigma)]}] if sigma else []
        return {"name": name, "data": [float(value)], "modifiers": [*modifiers, *error]}

    mu = {"name": "mu", "type": "normfactor", "data": None}
    channels = [
        {
            "name": f"channel_{i}",
            "samples": [sample("signal", i, s[i], sigma_s, mu), sample("background", i, b[i], sigma_b)],
        }
        for i in range(len(n))
    ]
    return {
        "channels": channels,
        "observations": [{"name": f"channel_{i}", "data": [float(count)]} for i, count in enumerate(n)],
        "measurements": [{"name": "counting", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def limit(workspace, **options):
    return histinfer.limit(workspace, no_band=True, precision=PRECISION, **options).limit_obs


def three_statistics():
    search = histinfer.example(background="shape", strength="exclusion", masses=[50], seed=3).at(50)
    with study.figure("read-statistics", "LEP, Tevatron and LHC on one search, at μ = 1", 3) as axes:
        for ax, (statistic, method) in zip(axes, METHODS.items(), strict=True):
            test = histinfer.cls(
                search, statistic=statistic, method=method, toys=2000 if study.quick else 50_000
            )
            test.plot(ax)
            ax.set_title(f"{statistic}, {method}: CLs = {test.CLs_obs:.3f}", fontsize="medium")
    limits = [limit(search, statistic=statistic, method=method) for statistic, method in METHODS.items()]
    ours = ", ".join(f"{value:.2f}" for value in (*limits, limit(search, method="bayes")))
    study.compare("limits of one search by `lep`, `tev`, `lhc` and Bayes", "very consistent", ours)


def deficit():
    counts = np.arange(0, 15, STEP)
    cls, clsb, bayes = (
        np.array([limit(counting([n], [1], [8]), **options) for n in counts])
        for options in (
            {"method": "frequentist"},
            {"method": "frequentist", "rule": "clsb"},
            {"method": "bayes"},
        )
    )
    with study.figure("read-deficit", "A known background of 8", xlabel="events", ylabel="limit on s") as ax:
        ax.plot(counts, cls, "o-", label="CLs")
        ax.plot(counts, clsb, "s-", label="CLs+b")
        ax.plot(counts, bayes, "k+", ms=9, label="Bayes, flat prior")
        level(ax, 3)
    study.compare("CLs limit at 0 events", "3", f"{cls[0]:.3f}")
    gap = np.abs(cls / bayes - 1).max()
    study.compare("largest gap of CLs from Helene's Bayesian limit", "the same formula", f"{gap:.2%}")


def power_constraint():
    b, pulls = 10_000, np.arange(-3, 2.01, 0.125 * STEP)
    searches = [counting([b + pull * b**0.5], [b**0.5], [b]) for pull in pulls]
    limits = {
        rule: [limit(search, method="asymptotic", rule=rule) for search in searches]
        for rule in ("cls", "clsb", "pcl")
    }
    labels = {"xlabel": "(n − b)/σ", "ylabel": "limit on s/σ"}
    with study.figure("read-power", "The power constraint", **labels) as ax:
        ax.plot(pulls, limits["cls"], label="CLs")
        ax.plot(pulls, limits["clsb"], label="CLs+b")
        ax.plot(pulls, limits["pcl"], "k--", label="power-constrained")
    study.compare("lowest power-constrained limit, in σ", "at −1σ: 1.645 − 1", f"{min(limits['pcl']):.3f}")


def discreteness():
    """An idle channel cannot see the signal, but it breaks the tie among the experiments with no event."""
    signals, options = (
        np.arange(1, 5.01, 0.25 * STEP),
        {"statistic": "lep", "method": "hybrid", "no_band": True},
    )
    alone = [histinfer.cls(counting([0], [s], [0.5]), **options) for s in signals]
    idle = [histinfer.cls(counting([0, 400], [s, 0.01], [0.5, 400]), **options) for s in signals]
    with study.figure("read-discreteness", "No events, b = 0.5", xlabel="s", yscale="log") as ax:
        for tests, style, name in ((alone, "-", "one channel"), (idle, "o", "with an idle channel")):
            ax.plot(signals, [test.CLs_obs for test in tests], f"C0{style}", ms=4, label=f"CLs, {name}")
            ax.plot(signals, [test.CLsb for test in tests], f"C1{style}", ms=4, label=f"CLs+b, {name}")
        level(ax, 0.05)
    ours = f"{idle[0].CLsb / alone[0].CLsb:.3f}, {idle[0].CLs_obs / alone[0].CLs_obs:.3f}"
    study.compare("factor on CLs+b and on CLs from an idle channel", "about ½ on a probability", ours)


def closed_form():
    b, n, worst = 5, np.arange(0, 26), 0.0
    with study.figure(
        "read-q0", "q(0) for b = 5: closed form and fits", xlabel="events", ylabel="q(0)"
    ) as ax:
        for i, sigma in enumerate((0.5, 1.5, 3)):
            held = (b - sigma**2 + np.sqrt((b - sigma**2) ** 2 + 4 * n * sigma**2)) / 2
            with np.errstate(divide="ignore", invalid="ignore"):
                formula = 2 * (xlogy(n, n / held) + held - n) + ((held - b) / sigma) ** 2
            formula = np.where(n > b, formula, 0)
            datasets = np.column_stack([n, np.ones(len(n))])
            fitted = histinfer.q_values(counting([0], [1], [b], sigma_b=sigma), datasets, 0)
            ax.plot(n, formula, f"C{i}", label=rf"$\sigma_b$ = {sigma}")
            ax.plot(n, fitted, f"C{i}o", ms=3)
            worst = max(worst, np.abs(fitted - formula).max())
    study.compare("largest gap of fitted q(0) from the closed form", "closed form", f"{worst:.0e}")


def uncertain_signal():
    sigmas = np.arange(0, 0.301, 0.025 * (STEP + 2 * study.quick))
    choices = {
        "lep, hybrid": {"statistic": "lep", "method": "hybrid"},
        "tev, hybrid": {"statistic": "tev", "method": "hybrid"},
        "lhc, frequentist": {"method": "frequentist"},
        "lhc, asymptotic": {"method": "asymptotic"},
    }
    labels = {"xlabel": "relative uncertainty of the signal", "ylabel": "CLs limit on s"}
    with study.figure("read-signal", "No events, no background, an uncertain signal", **labels) as ax:
        for (name, options), style in zip(choices.items(), ("-", "+", "o-", "--"), strict=True):
            limits = [limit(counting([0], [1], [0], sigma_s=sigma), **options) for sigma in sigmas]
            ax.plot(sigmas, limits, style, ms=5, label=name)
            paper = "may fall below 3" if "lhc" in name else "3 without uncertainty"
            ours = f"{limits[0]:.2f}, {limits[-1]:.2f}"
            study.compare(f"limit at 0 events, signal ± 0 and {sigmas[-1]:.0%}: {name}", paper, ours)
        level(ax, 3)


three_statistics()
deficit()
power_constraint()
discreteness()
closed_form()
uncertain_signal()
