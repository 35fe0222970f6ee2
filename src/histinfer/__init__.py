"""Limits and significances for pyhf workspaces by every method of the field.

>>> import histinfer
>>> result = histinfer.limit("workspace.json", method="frequentist")  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from histinfer.errors import HistinferError, InputError
from histinfer.version import __version__

if TYPE_CHECKING:
    from histinfer.inference.bayes_factor import bayes_factor
    from histinfer.inference.cls import cls
    from histinfer.inference.compare import compare
    from histinfer.inference.coverage import coverage
    from histinfer.inference.example import example
    from histinfer.inference.fit import fit
    from histinfer.inference.importing import import_workspace
    from histinfer.inference.interval import interval
    from histinfer.inference.limit import limit
    from histinfer.inference.load import load
    from histinfer.inference.look_elsewhere import look_elsewhere
    from histinfer.inference.merge import merge
    from histinfer.inference.q_values import q_values
    from histinfer.inference.significance import significance
    from histinfer.model.model import Model
    from histinfer.results.files import load_result

__all__ = [
    "HistinferError",
    "InputError",
    "Model",
    "__version__",
    "bayes_factor",
    "cls",
    "compare",
    "coverage",
    "example",
    "fit",
    "import_workspace",
    "interval",
    "limit",
    "load",
    "load_result",
    "look_elsewhere",
    "merge",
    "q_values",
    "significance",
]

# A verb lives in the module of its name, unless it is listed here.
_HOMES = {"Model": "model.model", "load_result": "results.files", "import_workspace": "inference.importing"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `histinfer --help` needs no numba."""
    if name == "compat":
        return import_module(f"{__name__}.compat")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, f'inference.{name}')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "compat"]
