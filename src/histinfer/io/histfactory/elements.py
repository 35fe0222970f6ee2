"""HistFactory XML files as checked trees of elements. No DTD is read, and no entity is expanded."""

import re
from dataclasses import dataclass, field
from math import isfinite
from xml.parsers import expat

from histinfer.errors import InputError
from histinfer.io.schema import choices

_HISTOGRAM = "InputFile HistoPath HistoName"
# Each element's parent, and its attributes.
_FORMAT = {
    "Combination": ("", "OutputFilePrefix Mode"),
    "Function": ("Combination", "Name Expression Dependents"),
    "Input": ("Combination", ""),
    "Measurement": ("Combination", "Name Lumi LumiRelErr BinLow BinHigh Mode ExportOnly"),
    "POI": ("Measurement", ""),
    "ParamSetting": ("Measurement", "Val Const"),
    "ConstraintTerm": ("Measurement", "Type RelativeUncertainty"),
    "Asimov": ("Measurement", "Name FixParams"),
    "Channel": ("", f"Name {_HISTOGRAM}"),
    "Data": ("Channel", f"Name {_HISTOGRAM}"),
    "StatErrorConfig": ("Channel", "RelErrorThreshold ConstraintType"),
    "Sample": ("Channel", f"Name NormalizeByTheory {_HISTOGRAM}"),
    "StatError": ("Sample", f"Activate {_HISTOGRAM}"),
    "NormFactor": ("Sample", "Name Val Low High Const"),
    "OverallSys": ("Sample", "Name Low High"),
    "HistoSys": (
        "Sample",
        "Name InputFile HistoFileLow HistoPathLow HistoNameLow HistoFileHigh HistoPathHigh HistoNameHigh",
    ),
    "ShapeSys": ("Sample", f"Name ConstraintType {_HISTOGRAM}"),
    "ShapeFactor": ("Sample", f"Name Const {_HISTOGRAM}"),
}
_ATTRIBUTES = {tag: frozenset(names.split()) for tag, (_, names) in _FORMAT.items()}
_COMMENT_OR_ENTITY = re.compile(rb"<!--.*?(?:-->|\Z)|(&(?!(?:amp|lt|gt|quot|apos);)[\w.:-]+;)", re.DOTALL)


@dataclass(slots=True, eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    file: str
    line: int
    parent: "Element | None"
    children: list["Element"] = field(default_factory=list)
    text: str = ""

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    @property
    def name(self) -> str:
        return self.string("Name")

    @property
    def place(self) -> str:
        """As in "Channel 'sr', Sample 'top', StatError"."""
        own = f"{self.tag} {self.attributes['Name']!r}" if "Name" in self.attributes else self.tag
        return f"{self.parent.place}, {own}" if self.parent and self.parent.tag != "Combination" else own

    def fault(self, message: object) -> InputError:
        return InputError(f"{self.file}, line {self.line}: {self.place}: {message}")

    def string(self, key: str) -> str:
        if not self.attributes.get(key):
            raise self.fault(f"the attribute {key} is missing or empty. Give it a value.")
        return self.attributes[key]

    def inherited(self, key: str) -> str:
        """The attribute of this element, or of the nearest one around it that has it."""
        if key in self.attributes or not self.parent:
            return self.attributes.get(key, "")
        return self.parent.inherited(key)

    def number(self, key: str, default: float | None = None) -> float:
        if default is not None and key not in self.attributes:
            return default
        text = self.string(key)
        try:
            if isfinite(value := float(text)) and "_" not in text:
                return value
        except ValueError:
            pass
        raise self.fault(f'{key}="{text}" is not a finite number. Write it as in 0.05 or 5e-2.')

    def choice(self, key: str, options: tuple[str, ...], default: str) -> str:
        text = self.attributes.get(key, default)
        if text not in options:
            raise self.fault(f'{key}="{text}" is not known. Choose from {", ".join(options)}.')
        return text

    def flag(self, key: str, default: bool) -> bool:
        return self.choice(key, ("True", "true", "False", "false"), str(default)) in ("True", "true")


def parse(content: bytes, file: str, root_tag: str) -> Element:
    """The root element of a file, which must be a `root_tag`."""
    parser = expat.ParserCreate()
    roots: list[Element] = []
    path: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, file, parser.CurrentLineNumber, path[-1] if path else None)
        _check(element, root_tag)
        (path[-1].children if path else roots).append(element)
        path.append(element)

    def text(data: str) -> None:
        if path[-1].text or not data.isspace():
            path[-1].text += data

    def refuse_entity(name: str, *_: object) -> None:
        raise InputError(f"{file}: the entity {name} is not expanded. Write its text out in place.")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: path.pop()
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{file}: not well-formed XML ({error}). Mend it there.") from None
    # Where a DOCTYPE names a DTD, expat drops an entity that it does not know without a word.
    for entity in filter(None, _COMMENT_OR_ENTITY.findall(content)):
        refuse_entity(entity.decode())
    return roots[0]


def _check(element: Element, root_tag: str) -> None:
    if not element.parent:
        if element.tag != root_tag:
            role = "the top-level file" if root_tag == "Combination" else "a file that an Input names"
            raise element.fault(f"{role} must hold a {root_tag}, not a {element.tag}. Name the right file.")
    elif element.tag not in _FORMAT or _FORMAT[element.tag][0] != element.parent.tag:
        known = [tag for tag, (parent, _) in _FORMAT.items() if parent == element.parent.tag]
        raise element.fault(
            f"a {element.parent.tag} has no such element. It can hold {choices(element.tag, known)}."
        )
    for key in element.attributes.keys() - _ATTRIBUTES[element.tag]:
        offered = choices(key, sorted(_ATTRIBUTES[element.tag]))
        raise element.fault(f"there is no attribute {key}. It can have {offered}.")
