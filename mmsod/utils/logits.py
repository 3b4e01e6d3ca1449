"""Between probabilities and logits, on arrays."""

import numpy as np


def sigmoid(logits: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    values = np.multiply(logits, np.float32(0.5), out=out)
    np.tanh(values, out=values)
    values *= 0.5
    values += 0.5
    return values


def compute_logits(probability: np.ndarray) -> np.ndarray:
    """Finite at both ends, where float32 has run out of digits."""
    clipped = probability.astype(np.float32).clip(1e-7, 1 - 1e-7)
    return np.log(clipped / (1 - clipped))
