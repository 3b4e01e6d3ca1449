"""The library's messages name parameters. The command shows each one's flag instead."""

import re

_FLAGS = {
    "auto_scale_lr.enable": "--auto-scale-lr",
    "classes": "--classes",
    "config": "--config",
    "data_root": "--data-root",
    "graded=True": "--graded",
    "input_size": "--input-size",
    "list_file": "--list",
    "load_from": "--load-from",
    "masks": "--masks",
    "options": "--cfg-options",
    "output_path": "--out",
    "overwrite=True": "--overwrite",
    "resume=True": "--resume",
    "tuning=None": "--fp32",
    "work_dir": "--work-dir",
}


def replace_parameter_names(message: str) -> str:
    return re.sub(r"`([\w.=]+)`", lambda match: _FLAGS.get(match[1], match[0]), message)
