"""`q_values`: a statistic on the user's own datasets."""

import logging
from typing import Any

import numpy as np

from histinfer.engine.arrays import Floats
from histinfer.errors import InputError
from histinfer.inference.load import load
from histinfer.methods.ensembles.toys import evaluate_many
from histinfer.methods.hypotest import Question
from histinfer.methods.options import Options
from histinfer.methods.statistics import statistic_named
from histinfer.toys.runner import Runner


def q_values(
    model: Any, datasets: Any, poi: float, statistic: str = "lhc", *, threads: int | None = None
) -> Floats:
    """The statistic at the strength `poi` for each row of `datasets`, by the fits that toys get.

    A row holds the counts and then the auxiliary data, in pyhf's order. For `lhc` this is q̃, or q(0) at 0.
    """
    Options(statistic=statistic, test_poi=poi)
    likelihood, chosen = load(model).likelihood.floored(0), statistic_named(statistic)
    data = np.atleast_2d(np.asarray(datasets, float))
    if data.ndim != 2 or data.shape[1] != likelihood.n_data:
        raise InputError(
            f"A dataset of this model has {likelihood.n_bins} counts and then {likelihood.n_data - likelihood.n_bins} "
            f"auxiliary data, but the datasets have the shape {data.shape}."
        )
    unusable = ~np.isfinite(data).all(axis=1) | (data[:, likelihood.counted] < 0).any(axis=1)
    if unusable.any():
        raise InputError(
            f"Dataset {unusable.argmax()} holds a negative count, or something that is not a number."
        )
    if not len(data):
        return np.empty(0)
    question = Question.DISCOVERY if poi == 0 and chosen.fits_strength else Question.EXCLUSION
    values = evaluate_many(Runner(seed=0, threads=threads), chosen, likelihood, data, question, float(poi))
    if failed := int(values["failed"].sum()):
        logging.getLogger("histinfer").warning(
            "The fits of %d of %d datasets did not converge.", failed, len(data)
        )
    return values["x"]
