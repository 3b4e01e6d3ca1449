"""Errors that users can act on. The command line prints them without a traceback."""

from collections.abc import Sequence

# What to install for each module that the full install lacks, or that has an extra of its own.
_PACKAGES = {
    "av": "av",
    "pillow_heif": "pillow-heif, the extra mmsod[heic]",
    "pycocotools": "pycocotools",
    "pytorch_grad_cam": "grad-cam",
    "seaborn": "seaborn",
    "tensorboard": "tensorboard",
    **dict.fromkeys(
        ("starlette", "uvicorn", "python_multipart"),
        "starlette uvicorn python-multipart, the extra mmsod[serve]",
    ),
}


class InputError(ValueError):
    """A file, directory, argument or config that cannot be used as it is."""


class ConfigError(InputError):
    """An invalid config, or one that does not match the run or the weights that it is used with."""


class ModelFileError(InputError):
    """A checkpoint, packed model or export that cannot be loaded."""


class UnreadableFileError(InputError):
    """An image or video file that cannot be decoded."""


class AmbiguousMaskError(InputError):
    """A mask whose foreground cannot be determined."""


class MultiClassMaskError(AmbiguousMaskError):
    """A mask with several classes, none of which was selected."""


class MissingDataError(InputError):
    """A dataset that is not at its expected path."""


class MissingPackageError(InputError):
    """A feature that needs a package which is not installed."""


class OverwriteError(InputError):
    """An output path that holds a file which must not be replaced."""


class TrainingStopped(RuntimeError):
    """A run that ended before its last step."""


def format_error_list(errors: Sequence[str], limit: int = 20) -> str:
    lines = [f"  {message}" for message in errors[:limit]]
    if len(errors) > limit:
        lines.append(f"  ... and {len(errors) - limit} more")
    return "\n".join(lines)


def summarize_exception(error: BaseException) -> str:
    """Return the first line of the message, for a log line."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def create_onnxruntime_error(feature: str) -> MissingPackageError:
    return MissingPackageError(
        f"{feature} needs the package onnxruntime, which is not installed. It has no build for Python 3.15 "
        "yet: install mmsod on Python 3.14, which includes it"
    )


def create_missing_package_error(module: str) -> MissingPackageError:
    """What to install for a module that the small install, or one with no extras, lacks."""
    package = _PACKAGES.get(module)
    remedy = f"pip install {package}" if package else "`pip install .` in mmsod's directory, the full install"
    return MissingPackageError(f"this needs {module}, which is not installed. Run {remedy}")
