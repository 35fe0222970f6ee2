"""ROOT's parameters: their names in JSON, and what the channel files say about them."""

from dataclasses import dataclass, field
from typing import Any

Setting = dict[str, Any]


@dataclass
class Parameters:
    names: dict[str, str] = field(default_factory=lambda: {"Lumi": "lumi"})  # in JSON, by ROOT's name
    settings: dict[str, Setting] = field(default_factory=dict)  # by JSON name
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of per-bin parameters, by ROOT's name
    _taken: set[str] = field(default_factory=lambda: {"lumi"})

    def claim(self, root_name: str, short_name: str) -> str:
        """The JSON name of a parameter: the short one, as pyhf has it, unless another parameter holds that.

        To ROOT, x, alpha_x and gamma_x are three parameters; pyhf would call all of them x.
        """
        if root_name not in self.names:
            name = root_name if short_name in self._taken else short_name
            while name in self._taken:
                name += "_"
            self.names[root_name] = name
            self._taken.add(name)
        return self.names[root_name]
