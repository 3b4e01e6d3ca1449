"""Prediction from checkpoints and exports. torch is imported only to compile a checkpoint."""
