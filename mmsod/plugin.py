"""Importing this module registers mmsod's components in MMSegmentation's registries."""

from mmsod import datasets, engine, evaluation, models

__all__ = ["datasets", "engine", "evaluation", "models"]
