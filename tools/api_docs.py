"""Write docs/api.md from the docstrings of the public classes and functions."""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

from mmengine.registry import Registry
from mmseg import registry

import mmsod.errors
import mmsod.plugin

OUTPUT_PATH = Path(__file__).parent.parent / "docs/api.md"
# Each public object, with the members that are part of its interface.
PUBLIC_MEMBERS = {
    "mmsod.Predictor": "__call__ stream predict_video create_frame_processor",
    "mmsod.Prediction": "mask map_bytes alpha cutout overlay composite render encode save",
    "mmsod.scoring.Scorer": "add scores",
    "mmsod.deploy.inspection.MapInspector": "__call__",
    "mmsod.config.find_config": "",
    "mmsod.config.load_config": "",
    "mmsod.config_resolution.resolve_config": "",
    "mmsod.models.decode_heads.BinaryHead": "forward_maps loss_by_maps",
    "mmsod.models.backbones.cuts.cut_through": "",
}
INTRODUCTION = """# Python API

`python tools/api_docs.py` generates this page from the docstrings, and a test checks that it is current.
"""


def format_docstring(value: object) -> str:
    """Turn an `Args:` section into a list."""
    summary, _, arguments = inspect.cleandoc(value.__doc__ or "").partition("Args:\n")
    items = re.sub(r"(?m)^(\w+):", r"- `\1`:", textwrap.dedent(arguments))
    return f"{summary.strip()}\n\n{items}".strip()


def format_signature(name: str, value: object) -> str:
    if not callable(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}({', '.join(map(str, parameters))})"


def format_section(level: int, name: str, value: object) -> str:
    return f"{'#' * level} `{format_signature(name, value)}`\n\n{format_docstring(value)}\n"


def list_prediction_fields() -> list[str]:
    """A dataclass field's docstring exists only in the source."""
    body = ast.parse(inspect.getsource(mmsod.Prediction)).body[0].body
    return [
        f"- `{field.target.id}`: {docstring.value.value}"
        for field, docstring in zip(body, body[1:])
        if isinstance(field, ast.AnnAssign) and field.target.id in ("image", "map")
    ]


def format_api_page() -> str:
    sections = [INTRODUCTION, "## Classes and functions\n"]
    for path, members in PUBLIC_MEMBERS.items():
        module_name, _, name = path.rpartition(".")
        value = getattr(importlib.import_module(module_name), name)
        if value is mmsod.Prediction:  # users never construct it
            sections += [
                f"### `{path}`\n\n{format_docstring(value)}\n",
                "\n".join(list_prediction_fields()) + "\n",
            ]
        else:
            sections.append(format_section(3, path, value))
        sections += [
            format_section(4, f"{name}.{member}", getattr(value, member)) for member in members.split()
        ]

    sections.append(
        "## Exceptions\n\nThese are in `mmsod.errors`.\n\n| Class | Base | Meaning |\n| --- | --- | --- |"
    )
    for name, value in inspect.getmembers(mmsod.errors, inspect.isclass):
        if issubclass(value, Exception):
            sections.append(f"| `{name}` | `{value.__base__.__name__}` | {value.__doc__} |")

    sections.append("\n## Registered types\n\nA config selects these with `type`.\n")
    registries = [value for _, value in inspect.getmembers(registry) if isinstance(value, Registry)]
    classes = {value for entries in registries for value in entries.module_dict.values()}
    for value in sorted(classes, key=lambda value: (value.__module__, value.__name__)):
        if value.__module__.startswith("mmsod."):
            sections.append(f"### `{value.__name__}`\n\n{format_docstring(value)}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(format_api_page())
