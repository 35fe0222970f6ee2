"""From what a user has to a `Model`."""

import gc
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from histinfer.errors import InputError
from histinfer.inference.grid import Background
from histinfer.io.patchset import pick_point
from histinfer.io.workspace import read_specification
from histinfer.model.model import Model

LOAD_OPTIONS = ("patches", "measurement", "poi", "fix", "data", "patchset", "point")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A workspace's many small objects hold no cycles, yet each few hundred would start a search for some."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def load(
    source: Any,
    *,
    patches: Iterable[Any] = (),
    measurement: str | None = None,
    poi: str | None = None,
    fix: Iterable[str] | dict[str, float] = (),
    data: str | None = None,
    patchset: Any = None,
    point: str | None = None,
) -> Model:
    """Read, check and compile a workspace.

    `source` is the path of a JSON or XML file, a dict, a `pyhf.Workspace`, or the pair `(pyhf.Model, data)`.
    `fix` holds parameters constant (`"NAME"`, `"NAME=VALUE"`, globs, or a dict of values), and
    `data="asimov"` or `"asimov:MU"` replaces the observations. `point` names a signal of `patchset`.
    """
    if (patchset is None) != (point is None):
        raise InputError(
            "One model needs both --patchset and the name of its --point. Give both, or neither."
        )
    if point is not None:
        background, grid = Background.with_points(
            source, patchset, patches=patches, measurement=measurement, poi=poi, blind=data is not None
        )
        return adjusted(background.model(pick_point(grid.points, point)), fix, data)
    if not isinstance(source, Model | tuple):
        with _collector_paused():
            model = Model.compile(
                read_specification(
                    source, patches=patches, measurement=measurement, poi=poi, blind=data is not None
                )
            )
        return adjusted(model, fix, data)
    if patches or measurement or (poi and isinstance(source, Model)):
        raise InputError(
            "A model is already built: give patches, measurement and poi with the workspace itself."
        )
    if isinstance(source, Model):
        return adjusted(source, fix, data)
    from histinfer.model.from_pyhf import from_pyhf  # pyhf takes a while to import

    return adjusted(from_pyhf(*source, poi=poi), fix, data)


def adjusted(model: Model, fix: Iterable[str] | dict[str, float] = (), data: str | None = None) -> Model:
    """The model after `--fix` and `--data`."""
    if isinstance(fix, dict):
        fix = [f"{name}={float(value)!r}" for name, value in fix.items()]
    if fix:
        model = model.fixing([fix] if isinstance(fix, str) else fix)
    return model if data is None else model.blinded(_asimov_strength(data))


def _asimov_strength(data: str) -> float:
    name, colon, text = str(data).partition(":")
    try:
        mu = float(text) if colon else 0.0
    except ValueError:
        mu = math.nan
    if name != "asimov" or not math.isfinite(mu):
        raise InputError(f"--data must be 'asimov' or 'asimov:MU', such as asimov:1, not {data!r}.")
    return mu
