"""A workspace from a short description of channels and samples that names, or holds, their histograms."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import yaml

from histinfer.errors import InputError
from histinfer.io import schema
from histinfer.io.histograms import Histogram, from_uhi, require_binning
from histinfer.io.root import RootFiles
from histinfer.model.records import Factors, Setting

Json = dict[str, Any]


class _Part(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    file: str | None = None  # the default for the histograms within
    path: str | None = None  # likewise, the directory in that file


class _Variation(msgspec.Struct, forbid_unknown_fields=True):
    lo: Any
    hi: Any


class _Sample(_Part):
    name: str
    histogram: Any
    normfactors: tuple[str, ...] = ()
    shapefactors: tuple[str, ...] = ()
    normsys: dict[str, Factors] = {}
    histosys: dict[str, _Variation] = {}
    shapesys: dict[str, Any] = {}
    staterror: bool = False
    lumi: bool = False


class _Channel(_Part):
    name: str
    samples: list[_Sample]
    data: Any = None


class _Description(_Part):
    poi: str
    channels: list[_Channel]
    name: str = "measurement"
    parameters: tuple[Setting, ...] = ()


class _Loader(yaml.SafeLoader):
    """YAML in which 1e-3 is a number, as in JSON, and a repeated key is a fault."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        place = f"line {node.start_mark.line + 1}: "
        schema.require_unique([str(key.value) for key, _ in node.value], "the key", place)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9]+\.?[0-9]*[eE][-+]?[0-9]+$"), "-+0123456789"
)


def parse_yaml(content: bytes, origin: str) -> Any:
    try:
        return yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(
            f"{origin}: not valid YAML ({' '.join(str(error).split())}). Mend it there."
        ) from None


def build_workspace(description: Any, base: Path, origin: str) -> Json:
    """The unchecked workspace of a description, whose file names start from `base`."""
    try:
        whole = schema.convert(description, _Description, "a description (see 'histinfer import --help')")
        with RootFiles(base) as files:
            built = [_ChannelBuilder(whole, channel, files).build() for channel in whole.channels]
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    config = {"poi": whole.poi, "parameters": schema.plain_settings(whole.parameters)}
    return {
        "channels": [channel for channel, _ in built],
        "observations": [{"name": channel["name"], "data": counts} for channel, counts in built if counts],
        "measurements": [{"name": whole.name, "config": config}],
        "version": "1.0.0",
    }


class _ChannelBuilder:
    def __init__(self, whole: _Description, channel: _Channel, files: RootFiles) -> None:
        self._whole, self._channel, self._files = whole, channel, files
        self._first: tuple[Histogram, str] | None = None  # the first sample sets the binning

    def build(self) -> tuple[Json, list[float] | None]:
        """The channel, and its counts if it has any."""
        channel = self._channel
        samples = [self._sample(sample) for sample in channel.samples]
        counts = None if channel.data is None else self._read(channel.data, None, "data").values.tolist()
        return {"name": channel.name, "samples": samples}, counts

    def _sample(self, sample: _Sample) -> Json:
        nominal = self._read(sample.histogram, sample, "histogram")
        modifiers: list[tuple[str, str, Any]] = [("lumi", "lumi", None)] if sample.lumi else []
        modifiers += [(name, "normfactor", None) for name in sample.normfactors]
        modifiers += [(name, "shapefactor", None) for name in sample.shapefactors]
        modifiers += [(name, "normsys", {"lo": f.lo, "hi": f.hi}) for name, f in sample.normsys.items()]
        for name, pair in sample.histosys.items():
            lo, hi = (
                self._read(side, sample, f"histosys {name!r}").values.tolist() for side in (pair.lo, pair.hi)
            )
            modifiers.append((name, "histosys", {"lo_data": lo, "hi_data": hi}))
        for name, errors in sample.shapesys.items():
            modifiers.append(
                (name, "shapesys", self._read(errors, sample, f"shapesys {name!r}").values.tolist())
            )
        if sample.staterror:
            if not np.all(nominal.variances >= 0):
                raise InputError(
                    f"channel {self._channel.name!r}, sample {sample.name!r}: the histogram has no variances "
                    "for its staterror. Fill it with a storage that keeps the squared weights."
                )
            modifiers.append(
                (f"staterror_{self._channel.name}", "staterror", np.sqrt(nominal.variances).tolist())
            )
        return {
            "name": sample.name,
            "data": nominal.values.tolist(),
            "modifiers": [{"name": name, "type": kind, "data": data} for name, kind, data in modifiers],
        }

    def _read(self, source: Any, sample: _Sample | None, role: str) -> Histogram:
        try:
            histogram = self._histogram(
                source, [part for part in (sample, self._channel, self._whole) if part]
            )
            self._first = self._first or (histogram, sample.name if sample else "data")
            require_binning(histogram, *self._first)
        except InputError as error:
            place = f", sample {sample.name!r}" if sample else ""
            raise InputError(f"channel {self._channel.name!r}{place}, {role}: {error}") from None
        return histogram

    def _histogram(self, source: Any, parts: list[_Part]) -> Histogram:
        """`parts` are those around the histogram, from the inside out."""
        if hasattr(source, "axes") and hasattr(source, "kind"):
            return from_uhi(source)
        if not isinstance(source, str):
            raise InputError(
                f"a {type(source).__name__} is no histogram. Give its name in quotes, or a UHI object."
            )
        if named := re.fullmatch(r"(.+\.root):(.+)", source):
            return self._files.read(named[1], named[2])
        file = next((part.file for part in parts if part.file), None)
        if file is None:
            raise InputError(f"{source!r} is in no file. Set 'file', or write FILE.root:{source}.")
        folder = next((part.path for part in parts if part.path is not None), "")
        return self._files.read(file, f"{folder}/{source}")
