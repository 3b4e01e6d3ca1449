import argparse
import runpy
import sys
from pathlib import Path

from mmsod.errors import InputError
from mmsod.paths import list_shipped_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="a name such as get_flops, or the path of any script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")


def run(args: argparse.Namespace) -> None:
    import mmsod.plugin  # noqa: F401
    from mmsod.cli.mmseg_patches import SCRIPT_PATCHES

    script = _find_script(args.script)
    if patch_script := SCRIPT_PATCHES.get(script.stem):
        patch_script()
    sys.argv = [str(script), *args.arguments]
    config_index = 2 if script.stem == "visualization_cam" else 1
    if len(sys.argv) > config_index:
        sys.argv[config_index] = str(
            list_shipped_configs().get(sys.argv[config_index], sys.argv[config_index])
        )
    runpy.run_path(str(script), run_name="__main__")


def _find_script(name: str) -> Path:
    import mmseg

    if Path(name).is_file():
        return Path(name)
    scripts = {path.stem: path for path in sorted(Path(mmseg.__file__).parent.glob(".mim/tools/**/*.py"))}
    if Path(name).stem not in scripts:
        raise InputError(f"{name}: no such script. MMSeg has {', '.join(scripts)}")
    return scripts[Path(name).stem]
