"""The test statistics. To add one, write a `Statistic` in a file of its name, and list it in `options.CHOICES`."""

from importlib import import_module

from histinfer.methods.statistics.base import Statistic


def statistic_named(name: str) -> Statistic:
    statistic: Statistic = import_module(f"{__name__}.{name}").STATISTIC
    return statistic
