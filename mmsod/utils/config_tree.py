"""Walking and comparing nested dicts and lists, such as configs."""

from collections.abc import Iterator, Mapping
from typing import Any


def iterate_dicts(node: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Every dict at or below `node`, outermost first, with the keys and indices that lead to it."""
    if hasattr(node, "items"):
        yield path, node
        for key, child in node.items():
            yield from iterate_dicts(child, (*path, key))
    elif isinstance(node, list | tuple):
        for index, child in enumerate(node):
            yield from iterate_dicts(child, (*path, index))


def list_dicts(node: Any) -> list[Any]:
    return [found for _, found in iterate_dicts(node)]


def find_first_difference(old: Any, new: Any, path: str) -> str | None:
    """Where two values first differ, as a message. A missing key equals None, and a tuple equals a list."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        children = [(key, old.get(key), new.get(key)) for key in {**old, **new}]
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        children = list(zip(range(len(old)), old, new))
    else:
        return None if old == new else f"{path} was {_format_value(old)}, and is now {_format_value(new)}"
    differences = (find_first_difference(before, after, f"{path}.{key}") for key, before, after in children)
    return next(filter(None, differences), None)


def _format_value(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
