"""From a checkpoint to a model that is ready to predict."""

import copy
from pathlib import Path

from mmengine import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmseg.registry import MODELS
from torch import nn

from mmsod.checkpoint import get_stored_config, load_weights, read_checkpoint
from mmsod.errors import ModelFileError


def build_model(config: dict) -> nn.Module:
    """In eval mode, with no weights loaded or downloaded."""
    init_default_scope("mmseg")
    model = revert_sync_batchnorm(MODELS.build(ConfigDict(copy.deepcopy(config))))
    model.eval()
    return model


def load_model(path: str | Path, config: Config | None = None) -> tuple[nn.Module, ConfigDict]:
    """The checkpoint's model and config. Passing a `config` replaces the stored one."""
    checkpoint = read_checkpoint(path)
    settings = ConfigDict(config.to_dict() if config else get_stored_config(checkpoint, path))
    try:
        model = build_model(settings.model)
    except KeyError as error:
        raise ModelFileError(
            f"{path} needs a component that is not registered. Import its module first, or run "
            f"`mmsod --import MODULE ...`. {str(error.args[0]).partition('. ')[0]}"
        ) from error
    load_weights(model, checkpoint["state_dict"], path)
    return model, settings
