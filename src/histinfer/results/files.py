"""Result files back into results."""

import math
import pkgutil
from functools import cache, reduce
from importlib import import_module
from typing import Any

import msgspec
from msgspec import inspect

from histinfer import results
from histinfer.errors import InputError
from histinfer.io.files import describe, read_json
from histinfer.results.base import FORMAT, Result


@cache
def _types() -> dict[str, type[Result]]:
    for module in pkgutil.iter_modules(results.__path__):
        import_module(f"{results.__name__}.{module.name}")
    return {str(kind.__struct_config__.tag): kind for kind in Result.__subclasses__()}


_layout = cache(inspect.type_info)


def load_result(source: Any) -> Any:
    """The result that wrote a JSON file, or that gave a dict by `to_dict()`."""
    document, origin = read_json(source, "result"), describe(source, "result")
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise InputError(f"{origin}: not a result of histinfer, which has the keys 'verb' and 'format'.")
    if document["format"] > FORMAT:
        raise InputError(
            f"{origin}: a result in format {document['format']}, written by histinfer "
            f"{document.get('version')}. This version reads up to format {FORMAT}. Upgrade histinfer."
        )
    kind = _types().get(str(document.get("verb")))
    if kind is None:
        raise InputError(f"{origin}: the verb {document.get('verb')!r} is not one of {', '.join(_types())}.")
    try:
        return msgspec.convert(_without_nulls(document, _layout(kind)), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: a damaged result ({error}). Run the command again.") from None


def _without_nulls(value: Any, kind: inspect.Type) -> Any:
    """JSON has null for whatever is not finite. Where a field cannot be None, that becomes NaN or its own "null"."""
    match value, kind:
        case None, inspect.FloatType():
            return math.nan
        case None, inspect.Metadata(extra={"null": meaning}):
            return meaning
        case list() | dict(), inspect.UnionType():
            return reduce(_without_nulls, kind.types, value)
        case list(), inspect.VarTupleType():
            return [_without_nulls(item, kind.item_type) for item in value]
        case dict(), inspect.DictType():
            return {key: _without_nulls(item, kind.value_type) for key, item in value.items()}
        case dict(), inspect.StructType() if value.get("verb") == kind.tag or kind.tag is None:
            types = {field.encode_name: field.type for field in kind.fields}
            return {
                key: _without_nulls(item, types.get(key, inspect.AnyType())) for key, item in value.items()
            }
    return value
