"""The matrices of Winograd's F(4x4, 3x3) convolution (Lavin and Gray 2016, https://arxiv.org/abs/1509.09308).

A 4x4 output tile follows from a 6x6 input tile with 36 multiplications per pair of channels instead of 144.
Each matrix applies a two-dimensional transform to a flattened tile.
"""

import numpy as np

OUTPUT_LENGTH, INPUT_LENGTH = 4, 6
# Mixing reciprocals halves the rounding error of the usual points 0, 1, -1, 2, -2 (Barabasz et al. 2020).
_POINTS = np.array([0, 1, -1, 0.5, -2])


def _create_evaluation_matrix(coefficient_count: int) -> np.ndarray:
    """Evaluate a polynomial at each point, and lastly at infinity."""
    return np.vstack([np.vander(_POINTS, coefficient_count, increasing=True), np.eye(coefficient_count)[-1]])


def _extend_to_2d(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix, matrix).astype(np.float32)


INPUT_TRANSFORM = _extend_to_2d(np.linalg.inv(_create_evaluation_matrix(INPUT_LENGTH)).T)  # 36 x 36
KERNEL_TRANSFORM = _extend_to_2d(_create_evaluation_matrix(3))  # 36 x 9
OUTPUT_TRANSFORM = _extend_to_2d(_create_evaluation_matrix(OUTPUT_LENGTH).T)  # 16 x 36


def count_tiles(length: int) -> int:
    return -(-length // OUTPUT_LENGTH)
