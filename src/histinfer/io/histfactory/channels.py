"""The Channel elements as the channels and observations of a workspace."""

from typing import Any

import numpy as np

from histinfer.errors import InputError
from histinfer.io.histfactory.elements import Element
from histinfer.io.histfactory.gammas import Gammas, Use
from histinfer.io.histfactory.measurements import Terms
from histinfer.io.histfactory.parameters import Parameters
from histinfer.io.histograms import Array, Histogram, require_binning
from histinfer.io.root import RootFiles

Json = dict[str, Any]

_CONSTRAINTS = ("Poisson", "Pois", "Gaussian", "Gauss")
_SHAPEFACTOR_MAX = 1000.0  # ROOT's
_PULL_MAX = 5


class Converter:
    """Converts the channels of one analysis, under the terms of one measurement."""

    def __init__(self, elements: list[Element], files: RootFiles, terms: Terms) -> None:
        self.parameters = Parameters()
        self.channels: list[Json] = []
        self.observations: list[Json] = []
        self._files = files
        self._first: tuple[Histogram, str] | None = None  # a channel's first sample sets its binning
        self._terms = terms
        self._gammas: dict[str, Gammas] = {}
        self._uniform: dict[str, tuple[float, float]] = {}
        for channel in elements:  # a NormFactor has the first right to its name, since it may be the POI
            for factor in (entry for sample in channel.all("Sample") for entry in sample.all("NormFactor")):
                self.parameters.claim(factor.name, factor.name)
        for channel in elements:
            self._channel(channel)
        for gammas in self._gammas.values():
            if constraint := gammas.write(self.parameters.settings):
                self.channels.append(constraint)
                self.observations.append(
                    {"name": constraint["name"], "data": constraint["samples"][0]["data"][:]}
                )

    def _read(self, element: Element, side: str = "", *, edges: bool = True) -> Histogram:
        """The histogram that an element names; `side` is Low or High for a HistoSys."""
        attributes = element.attributes
        file = attributes.get(f"HistoFile{side}") or element.inherited("InputFile")
        folder = attributes.get(f"HistoPath{side}", element.inherited("HistoPath"))
        name = element.string(f"HistoName{side}")
        if not file:
            raise element.fault("it has no InputFile. Give one here, or on the Sample or Channel.")
        try:
            histogram = self._files.read(
                file, f"{folder.rpartition(':/')[2]}/{name}"
            )  # FILE.root:/DIR is DIR
            self._first = self._first or (histogram, element.name)
            require_binning(histogram, *self._first, edges=edges)
        except InputError as error:
            raise element.fault(error) from None
        return histogram

    def _channel(self, channel: Element) -> None:
        self._first = None
        if not channel.all("Sample"):
            raise channel.fault("it has no Sample. Add one.")
        samples, uses, totals = [], [], []
        for element in channel.all("Sample"):
            nominal = self._read(element)
            samples.append(self._sample(channel.name, element, nominal))
            for stat in element.all("StatError")[-1:]:
                if stat.flag("Activate", False):
                    uses.append(Use(channel.name, samples[-1], self._stat_errors(stat, nominal)))
                    totals.append(nominal.values)
        if uses:
            self._stat_gammas(channel, uses, np.sum(totals, axis=0), nominal.shape)
        self.channels.append({"name": channel.name, "samples": samples})
        for data in channel.all("Data")[:1]:  # further ones are additional data sets
            if data.attributes.get("HistoName"):
                self.observations.append({"name": channel.name, "data": self._read(data).values.tolist()})

    def _sample(self, channel: str, element: Element, nominal: Histogram) -> Json:
        by_theory = element.flag("NormalizeByTheory", True)
        scale = 1.0 if by_theory else self._terms.scale
        modifiers = [_modifier("lumi", "lumi")] if by_theory else []
        sample = {"name": element.name, "data": (scale * nominal.values).tolist(), "modifiers": modifiers}
        for child in element.children:
            if child.tag == "HistoSys":
                modifiers.append(self._histosys(child, scale))
            elif child.tag == "OverallSys" and child.name not in self._terms.dropped:
                modifiers.append(self._overallsys(child))
            elif child.tag == "NormFactor":
                modifiers.append(self._normfactor(child))
            elif child.tag == "ShapeFactor":
                modifiers.append(self._shapefactor(child, nominal.shape))
            elif child.tag == "ShapeSys":
                gammas = self._shapesys(child)
                gammas.uses.append(Use(channel, sample, nominal.values * gammas.relative))
        return sample

    def _histosys(self, element: Element, scale: float) -> Json:
        if element.name in self._terms.uniform:
            raise element.fault(
                "a Uniform constraint on it has no form in pyhf JSON. Remove the ConstraintTerm."
            )
        low, high = ((scale * self._read(element, side).values).tolist() for side in ("Low", "High"))
        name = self.parameters.claim(f"alpha_{element.name}", element.name)
        return _modifier(name, "histosys", {"lo_data": low, "hi_data": high})

    def _overallsys(self, element: Element) -> Json:
        name = self.parameters.claim(f"alpha_{element.name}", element.name)
        low, high = element.number("Low"), element.number("High")
        if element.name not in self._terms.uniform:
            return _modifier(name, "normsys", {"lo": low, "hi": high})
        # A free α within ±5 is a free factor between Low⁵ and High⁵, if it is the same factor everywhere.
        if (
            self._uniform.setdefault(name, (low, high)) != (low, high)
            or not 0 < min(low, high) < 1 < max(low, high) < 1e60
        ):
            raise element.fault(
                "a Uniform constraint has a form in pyhf JSON only if Low and High lie on either side of 1, "
                "and are the same on all samples. Use a NormFactor, or remove the ConstraintTerm."
            )
        self.parameters.settings[name] = {
            "inits": [1.0],
            "bounds": [sorted((low**_PULL_MAX, high**_PULL_MAX))],
        }
        return _modifier(name, "normfactor")

    def _normfactor(self, element: Element) -> Json:
        if element.flag("Const", False):
            raise element.fault(
                'versions of ROOT and pyhf disagree on what Const="True" means here. Remove it, and put '
                f'<ParamSetting Const="True">{element.name}</ParamSetting> in the Measurement.'
            )
        name = self.parameters.names[element.name]
        setting = {
            "inits": [element.number("Val", 1.0)],
            "bounds": [[element.number("Low"), element.number("High")]],
        }
        self.parameters.settings.setdefault(name, setting)  # the first definition counts
        return _modifier(name, "normfactor")

    def _per_bin(self, root_name: str, short_name: str, shape: tuple[int, ...]) -> str:
        self.parameters.shapes.setdefault(root_name, shape)
        return self.parameters.claim(root_name, short_name)

    def _shapefactor(self, element: Element, shape: tuple[int, ...]) -> Json:
        name = self._per_bin(f"gamma_{element.name}", element.name, shape)
        setting = self.parameters.settings.setdefault(name, {})
        setting.setdefault("bounds", [[0.0, _SHAPEFACTOR_MAX] for _ in range(np.prod(shape))])
        if element.attributes.get("HistoName"):
            setting["inits"] = self._read(element, edges=False).values.tolist()
        if element.flag("Const", False):
            setting["fixed"] = True
        return _modifier(name, "shapefactor")

    def _relative_errors(self, element: Element) -> Histogram:
        errors = self._read(element, edges=False)  # ROOT goes by the number of the bin here
        if not np.isfinite(errors.values).all():
            raise element.fault("its histogram holds NaN or infinity. Replace that with a relative error.")
        return errors

    def _shapesys(self, element: Element) -> Gammas:
        errors = self._relative_errors(element)
        name = self._per_bin(f"gamma_{element.name}", element.name, errors.shape)
        poisson = element.choice("ConstraintType", (*_CONSTRAINTS, ""), "").startswith("Pois")
        relative = np.maximum(errors.values, 0)
        gammas = self._gammas.setdefault(name, Gammas(name, element, poisson, relative))
        if gammas.poisson != poisson or not np.array_equal(gammas.relative, relative):
            raise element.fault(
                f"one name is one set of parameters, but {gammas.element.place} gives it other errors "
                "or another ConstraintType. Make them equal, or rename one."
            )
        return gammas

    def _stat_errors(self, element: Element, nominal: Histogram) -> Array:
        if element.attributes.get("HistoName"):
            return nominal.values * self._relative_errors(element).values
        if not np.all(np.isfinite(nominal.variances) & (nominal.variances >= 0)):
            raise element.fault("the sample's histogram has errors that are not finite. Mend the histogram.")
        return np.sqrt(nominal.variances)

    def _stat_gammas(self, channel: Element, uses: list[Use], total: Array, shape: tuple[int, ...]) -> None:
        config = (channel.all("StatErrorConfig") or [channel])[-1]  # a Channel has neither attribute
        poisson = config.choice("ConstraintType", _CONSTRAINTS, "Poisson").startswith("Pois")
        relative = np.sqrt(sum(use.errors**2 for use in uses)) / np.where(total > 0, total, np.inf)
        relative[relative < config.number("RelErrorThreshold", 0.05)] = 0
        name = self._per_bin(f"gamma_stat_{channel.name}", f"staterror_{channel.name}", shape)
        if name in self._gammas:
            raise channel.fault(f"its name, or a ShapeSys named stat_{channel.name}, is in use. Rename it.")
        self._gammas[name] = Gammas(name, config, poisson, relative, uses)


def _modifier(name: str, kind: str, data: Any = None) -> Json:
    return {"name": name, "type": kind, "data": data}
