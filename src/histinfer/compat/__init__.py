"""What plugs into existing pyhf code, with pyhf's arguments and pyhf's shapes."""

from histinfer.compat.calculators import AsymptoticCalculator, ToyCalculator
from histinfer.compat.fast_model import FastModel
from histinfer.compat.infer import hypotest, upper_limit
from histinfer.compat.optimizer import Optimizer

__all__ = ["AsymptoticCalculator", "FastModel", "Optimizer", "ToyCalculator", "hypotest", "upper_limit"]
