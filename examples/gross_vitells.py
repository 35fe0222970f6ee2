"""Redraw the 16 figures of Gross and Vitells, "Statistical Issues for Higgs Physics" (2009)."""

import copy

import numpy as np
from figures import GREEN, YELLOW, Study, bands, level
from scipy.stats import chi2, norm

import histinfer

study = Study(__doc__)
rng = np.random.default_rng(1)
MASSES = np.arange(20, 81, 10 if study.quick else 1)
TOYS, EXPERIMENTS = (1000, 30) if study.quick else (100_000, 1000)  # of a statistic, and of a whole result
SAMPLED = {"method": "hybrid", "statistic": "tev", "precision": 0.3 if study.quick else 0.03}
ASIMOV = {"data": "asimov", "expected": "prefit"}  # n = b and m = τb

discovery, exclusion = (
    histinfer.example(background="shape", strength=strength, masses=MASSES.tolist(), seed=3)
    for strength in ("discovery", "exclusion")
)


def scan(verb, search, **options):
    return verb(search.workspace, patchset=search.patchset, **ASIMOV, **options).points


def toys(workspace, mu, count):
    """Rows of m ~ τb, then n ~ μs + b, then the auxiliary datum of the Rayleigh scale: pyhf's order."""
    (signal, background), (control,) = ([s["data"] for s in c["samples"]] for c in workspace["channels"])
    means = np.concatenate([control, mu * np.array(signal) + background])
    return np.column_stack([rng.poisson(means, (count, len(means))), rng.normal(size=count)])


def experiments(workspace, mu, count):
    """Workspaces that have observed one toy each."""
    for row in toys(workspace, mu, count):
        observed = copy.deepcopy(workspace)
        control, counts = row[:-1].reshape(2, -1).tolist()
        observed["observations"][0]["data"], observed["observations"][1]["data"] = counts, control
        observed["measurements"][0]["config"]["parameters"] = [
            {"name": "rayleigh_scale", "auxdata": [row[-1]]}
        ]
        yield observed


def crossings(values, height):
    """The masses at which a curve passes `height`."""
    y = np.array(values) - height
    at = np.flatnonzero(np.diff(y > 0))
    return " and ".join(f"{m:.1f}" for m in MASSES[at] - y[at] * np.diff(MASSES)[at] / np.diff(y)[at])


def spectrum(ax, workspace, channel="signal_region"):
    edges = np.array(discovery.edges)
    centres = (edges[1:] + edges[:-1]) / 2
    free, held = (histinfer.fit(workspace, fix=fix).yields[channel] for fix in ({}, {"mu": 0}))
    ax.errorbar(centres, free.observed, np.sqrt(free.observed), fmt="k.", ms=3, lw=0.6, label="data")
    if channel == "signal_region":
        ax.plot(centres, free.after.total.bins, "C2", label=r"$\hat\mu s + \hat b$")
    ax.plot(centres, free.after.samples["background"].bins, "C0", label=r"$\hat b$")
    ax.plot(centres, held.after.total.bins, "C3--", label=r"$\hat{\hat b}$ at μ = 0")


def densities(ax, background, signal):
    """Returns the edges of the bins."""
    edges = np.linspace(*np.quantile([background, signal], [0, 0.9999]), 70)
    for values, label in ((background, "b only"), (signal, "s + b")):
        ax.hist(values, edges, density=True, histtype="step", label=label)
    return edges


def ratio_figure(name, title, workspace, mu, statistic, side):
    """The p-value is the tail of b alone below the observed q (side 0), or that of s + b above it (side 1)."""
    with study.figure(name, title, xlabel="−2 ln L(s + b)/L(b)", ylabel="density") as ax:
        both = [histinfer.q_values(workspace, toys(workspace, true, TOYS), mu, statistic) for true in (0, mu)]
        edges, tested = densities(ax, *both), both[side]
        observed = edges[np.abs(edges - np.median(both[1 - side])).argmin()]
        tail = tested[tested >= observed] if side else tested[tested < observed]
        weights = np.full(len(tail), 1 / len(tested) / (edges[1] - edges[0]))
        ax.hist(tail, edges, weights=weights, color=f"C{side}", label=f"p = {len(tail) / len(tested):.3f}")
        ax.axvline(observed, color="black", linestyle="--", label="a typical observation")


def results_figure(ax, values, band, asimov):
    ax.axvspan(band[0], band[4], color=YELLOW, label="±2σ")
    ax.axvspan(band[1], band[3], color=GREEN, label="±1σ")
    ax.hist(values, 30, histtype="step", color="black")
    ax.axvline(np.median(values), color="C0", label=f"median {np.median(values):.2f}")
    ax.axvline(asimov, color="C3", linestyle="--", label=f"Asimov {asimov:.2f}")


def q_zero_figure(ax, background, signal, density, label):
    edges = densities(ax, background, signal)
    q = np.linspace(0.2, edges[-1], 300)
    ax.plot(q, density(q), "k", linewidth=0.8, label=label)
    ax.axvline(np.median(signal), color="C1", linestyle=":", label=f"median {np.median(signal):.1f}")
    ax.set(yscale="log", ylim=(1 / len(background), 3), xlabel="q(0)", ylabel="density")


def fixed_mass_discovery():
    """Figures 1 to 6."""
    at_50 = discovery.at(50)
    with study.figure("gv01", "1. Control sample, and data with a signal at 50", 2, xlabel="mass") as axes:
        spectrum(axes[0], at_50, "control_region")
        spectrum(axes[1], at_50)
        axes[0].set_ylabel("events")
    ratio_figure("gv02", "2. The likelihood ratio, for 0.4 of the signal", at_50, 0.4, "lep", side=0)

    by_ratio = np.array([point.Z_exp for point in scan(histinfer.significance, discovery, **SAMPLED)])
    by_profile = np.array([p.Z_exp[2] for p in scan(histinfer.significance, discovery, method="asymptotic")])
    formula = {"method": "asymptotic", "statistic": "tev", "no_band": True, "details": False}
    with study.figure(
        "gv03", "3. Significances of s + b experiments", xlabel="Z", ylabel="experiments"
    ) as ax:
        values = [histinfer.significance(w, **formula).Z for w in experiments(at_50, 1, EXPERIMENTS)]
        asimov = histinfer.significance(at_50, data="asimov:1", **formula).Z
        results_figure(ax, values, by_ratio[MASSES == 50][0], asimov)
    with study.figure("gv04", "4. Expected significance", xlabel="mass", ylabel="Z") as ax:
        bands(ax, MASSES, by_ratio)
        ax.plot(MASSES, by_ratio[:, 2], "k", label="median")
        level(ax, 5)
        ax.legend(loc="upper center", ncols=3)
    with study.figure("gv05", "5. Two statistics for a discovery", xlabel="mass", ylabel="median Z") as ax:
        ax.plot(MASSES, by_ratio[:, 2], label="L(s + b)/L(b), profiled: toys")
        ax.plot(MASSES, by_profile, "--", label="q(0): Asimov data")
        level(ax, 5)
    study.compare("masses at which the expected Z is 5", "32 and 52", crossings(by_profile, 5))
    z = by_profile[MASSES == 50][0]
    study.compare("expected Z at the mass 50", "5.2", f"{z:.2f}")

    with study.figure("gv06", "6. q(0) at a fixed mass") as ax:
        both = [histinfer.q_values(at_50, toys(at_50, mu, TOYS), 0) for mu in (0, 1)]
        q_zero_figure(ax, *both, lambda q: chi2.pdf(q, 1) / 2, "½ χ², 1 degree of freedom")
        ax.axvline(z**2, color="C3", linestyle="--", label=f"Asimov {z**2:.1f}")
    study.compare("median q(0) of toys, and Asimov q(0)", "27, 27", f"{np.median(both[1]):.1f}, {z**2:.1f}")
    return z


def bayes_factors(z):
    """Figure 7 and equation 1.16. `z` is the expected significance at the mass 50."""
    model, mus = histinfer.load(discovery.at(50)), np.linspace(0.05, 2, 6 if study.quick else 27)
    with study.figure("gv07", "7. Bayes factor and likelihood ratio", xlabel="μ", yscale="log") as ax:
        factors = np.array([histinfer.bayes_factor(model, test_poi=mu).ln_B10 for mu in mus])
        ratios = np.array([-histinfer.q_values(model, model.data, mu, "tev")[0] / 2 for mu in mus])
        ax.plot(mus, np.exp(factors), "o", ms=4, label="B₁₀(μ), integrated")
        ax.plot(mus, np.exp(ratios), "C3", label="λ(μ)/λ(0), profiled")
    gap = np.abs(factors - ratios).max()
    study.compare("largest gap of ln B₁₀(μ) from ln λ(μ)/λ(0)", "none to be seen", f"{gap:.3f}")
    for wanted, paper in ((3, "100; eq. 1.16 gives 75"), (5, "30000; eq. 1.16 gives 135000")):
        signal, reached = discovery.signal_yield, z
        for _ in range(4):
            signal *= wanted / reached
            workspace = histinfer.example(background="shape", signal_yield=signal, masses=[50]).at(50)
            reached = histinfer.significance(workspace, data="asimov:1", method="asymptotic").Z
        factor = np.exp(histinfer.bayes_factor(workspace, data="asimov:1", prior="flat").ln_B10)
        study.compare(f"B₁₀ with a flat prior at {wanted}σ", paper, f"{float(f'{factor:.3g}'):g}")


def floating_mass():
    """Figures 8 and 9."""
    models = [histinfer.load(discovery.at(mass)) for mass in MASSES]
    with study.figure("gv08", "8. The largest q(0) of all masses") as ax:
        both = [toys(discovery.at(50), mu, TOYS // 5) for mu in (0, 1)]
        maxima = [np.max([histinfer.q_values(model, data, 0) for model in models], axis=0) for data in both]
        q_zero_figure(ax, *maxima, lambda q: chi2.pdf(q, 2), "χ², 2 degrees of freedom")
    points = scan(histinfer.look_elsewhere, discovery, method="asymptotic")
    with study.figure("gv09", "9. The look-elsewhere effect", xlabel="mass", ylabel="median Z") as ax:
        ax.plot(MASSES, [point.expected_local_Z for point in points], "C0--", label="fixed mass")
        ax.plot(MASSES, [point.expected_global_Z for point in points], "C0", label="floating mass")
        right = ax.twinx()
        right.plot(MASSES, [point.expected_trial_factor for point in points], "C2-.")
        right.set_ylabel("trial factor", color="C2")
        right.set_ylim(0, 1.4 * right.get_ylim()[1])
        ax.legend(loc="upper center")
    factor = next(point.expected_trial_factor for point in points if point.name == "m50")
    study.compare("trial factor at the mass 50", "not range/resolution, which is 30 here", f"{factor:.0f}")


def exclusion_figure(name, title, profile, ratio, **scale):
    """Both are tests of μ = 1 on n = b. Under b alone, √q moves by one for each σ."""
    with study.figure(name, title, xlabel="mass", ylabel="1 − CL") as ax:
        bands(ax, MASSES, [norm.sf(np.sqrt(point.q_obs) - np.arange(-2, 3)) for point in profile])
        ax.plot(MASSES, [point.CLsb for point in profile], "C0", label="profile likelihood")
        ax.plot(MASSES, [point.CLsb for point in ratio], "C3o", ms=2, label="CLs+b")
        ax.plot(MASSES, [point.CLs_obs for point in ratio], "C3--", label="CLs")
        level(ax, 0.05)
        ax.set(**scale)
        ax.legend(loc="upper center", ncols=3)


def frequentist_exclusion():
    """Figures 10, 11, 15 and 16."""
    with study.figure("gv10", "10. Data with the weaker signal", 3, xlabel="mass") as axes:
        for ax, mass in zip(axes, (20, 50, 80), strict=True):
            spectrum(ax, next(experiments(exclusion.at(mass), 1, 1)))
            ax.set_title(f"signal at {mass}", fontsize="medium")
        axes[0].set_ylabel("events")
    profile, ratio = (
        scan(histinfer.cls, exclusion, method="asymptotic", statistic=name) for name in ("lhc", "tev")
    )
    exclusion_figure(
        "gv11", "11. Expected exclusion, by the formulae", profile, ratio, yscale="log", ylim=(1e-6, 30)
    )
    ratio_figure("gv15", "15. The likelihood ratio for an exclusion", exclusion.at(50), 1, "tev", side=1)
    sampled = scan(histinfer.cls, exclusion, no_band=True, **SAMPLED)
    exclusion_figure(
        "gv16", "16. Expected exclusion, with CLs+b and CLs from toys", profile, sampled, ylim=(0, 0.25)
    )
    study.compare("largest expected CLs+b", "below 0.05", f"{max(point.CLsb for point in profile):.3f}")
    study.compare("masses at which CLs is 0.05", "30 and 60", crossings([p.CLs_obs for p in ratio], 0.05))


def bayesian_exclusion():
    """Figures 12 to 14."""
    at_50 = exclusion.at(50)
    limit = histinfer.limit(at_50, method="bayes", **ASIMOV)
    with study.figure("gv12", "12. The posterior for n = b", xlabel="μ", ylabel="density") as ax:
        mus, density = np.array(limit.posterior.poi_values), limit.posterior.density
        ax.plot(mus, density, label="marginal")
        ax.plot(mus, limit.posterior.saddle_point, "C3--", label="λ(μ), normalised")
        ax.fill_between(mus, density, where=mus <= limit.limit_obs, alpha=0.25, label="95%")
        ax.set(xlim=0, ylim=0)
    with study.figure("gv13", "13. Bayesian limits of b-only experiments", xlabel="μ₉₅") as ax:
        values = [
            histinfer.limit(workspace, method="bayes", no_band=True).limit_obs
            for workspace in experiments(at_50, 0, EXPERIMENTS)
        ]
        results_figure(ax, values, limit.limit_exp, limit.limit_obs)
        ax.set_ylabel("experiments")
    ours = f"{limit.limit_obs:.2f}, {np.median(values):.2f}"
    study.compare("Bayesian limit: Asimov, and median of toys", "1.14, 1.14", ours)

    def limits(**options):
        return np.array(
            [point.limit_obs for point in scan(histinfer.limit, exclusion, no_band=True, **options)]
        )

    bayes = limits(method="bayes")
    profile = {cl: limits(method="asymptotic", rule="clsb", cl=cl) for cl in (0.975, 0.95)}
    with study.figure("gv14", "14. Expected limits", xlabel="mass", ylabel="limit on μ") as ax:
        ax.plot(MASSES, bayes, label="Bayes, 95%")
        for (cl, values), style in zip(profile.items(), ("C3--", "C3:"), strict=True):
            ax.plot(MASSES, values, style, label=f"profile likelihood, {cl:.1%}")
        level(ax, 1)
    study.compare("masses at which the Bayesian limit is 1", "28 and 61", crossings(bayes, 1))
    gap = np.abs(bayes / profile[0.975] - 1).max()
    study.compare("its largest gap from the 97.5% profile-likelihood limit", "they coincide", f"{gap:.1%}")


bayes_factors(fixed_mass_discovery())
floating_mass()
frequentist_exclusion()
bayesian_exclusion()
