"""Write the example workspaces in this folder: python specs/generate.py"""

import sys
from pathlib import Path

from histinfer.inference.example import example
from histinfer.io.files import to_json, write_bytes

# 2 events where 1.8 ± 0.6 are expected: too few for the asymptotic formulae.
COUNTING = {
    "channels": [
        {
            "name": "signal_region",
            "samples": [
                {
                    "name": "signal",
                    "data": [3.0],
                    "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
                },
                {
                    "name": "background",
                    "data": [1.8],
                    "modifiers": [{"name": "background", "type": "shapesys", "data": [0.6]}],
                },
            ],
        }
    ],
    "observations": [{"name": "signal_region", "data": [2]}],
    "measurements": [{"name": "counting", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0",
}


def generate(folder: Path) -> None:
    exclusion = example(strength="exclusion")
    exclusion.write(folder / "exclusion", force=True)
    example().write(folder / "discovery", force=True)
    example(background="shape").write(folder / "discovery-shape", force=True)
    write_bytes(folder / "rayleigh.json", to_json(exclusion.at(50)))
    write_bytes(folder / "counting.json", to_json(COUNTING))


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
