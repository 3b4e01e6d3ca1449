"""Closed-form matting (Levin, Lischinski and Weiss, TPAMI 2008), solved only where alpha is unknown."""

import itertools

import cv2
import numpy as np

from mmsod.utils.guided_filter import invert_symmetric

_WINDOW_OFFSETS = list(itertools.product((-1, 0, 1), repeat=2))
_RADIUS = 2


def solve_alpha(
    image: np.ndarray,
    initial_alpha: np.ndarray,
    unknown: np.ndarray,
    prior_weight: np.ndarray,
    epsilon: float,
    iterations: int,
) -> np.ndarray:
    """The alpha that best is, in each 3x3 window, a linear function of the color.

    Args:
        image: RGB uint8 values.
        initial_alpha: Float32 alpha. It is fixed outside `unknown`, and an initial estimate inside.
        unknown: Booleans.
        prior_weight: At each pixel, the weight that holds alpha to `initial_alpha`.
        epsilon: The color variance, from 0 to 1, below which a window counts as flat.
        iterations: Of conjugate gradients.
    """

    # A margin gives every pixel all its neighbors, at flat offsets.
    def pad_plane(plane: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        return cv2.copyMakeBorder(plane, _RADIUS, _RADIUS, _RADIUS, _RADIUS, border)

    is_unknown = pad_plane(unknown.view(np.uint8), cv2.BORDER_CONSTANT)
    pixels = np.flatnonzero(is_unknown).astype(np.int32)
    if not len(pixels):
        return initial_alpha
    is_inside = pad_plane(np.ones_like(unknown, np.uint8), cv2.BORDER_CONSTANT)
    is_inside = cv2.erode(is_inside, np.ones((3, 3), np.uint8))
    weights, neighbors = _build_laplacian_rows(pad_plane(image), is_unknown, is_inside, pixels, epsilon)

    alpha = pad_plane(initial_alpha)
    residual = -np.einsum("ij,ij->j", weights, alpha.ravel()[neighbors])
    weights[len(weights) // 2] += prior_weight[unknown]
    numbers = np.zeros(alpha.size, np.intp)
    numbers[pixels] = np.arange(len(pixels))
    weights *= is_unknown.ravel()[neighbors]

    solved = initial_alpha.copy()
    solved[unknown] += _solve_conjugate_gradient(weights, numbers[neighbors], residual, iterations)
    return solved.clip(0, 1, out=solved)


def _build_laplacian_rows(
    image: np.ndarray, is_unknown: np.ndarray, is_inside: np.ndarray, pixels: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `pixels`, the weights and the flat indices of its 5x5 neighbors: 25 x pixels each."""
    width = image.shape[1]
    offsets = [row * width + column for row, column in _WINDOW_OFFSETS]
    windows = np.flatnonzero(cv2.dilate(is_unknown, np.ones((3, 3), np.uint8)) & is_inside)
    planes = [plane.ravel() for plane in cv2.split(image)]
    # Member x channel x window, about each window's mean.
    colors = np.array([[plane[windows + offset] for plane in planes] for offset in offsets], np.float32) / 255
    colors -= colors.mean(axis=0)
    covariance = np.einsum("miw,mjw->ijw", colors, colors).astype(np.float64)
    covariance += epsilon * np.eye(3)[..., None]
    whitened = np.einsum("ijw,mjw->miw", np.array(invert_symmetric(covariance), np.float32), colors)

    # A last column of zeros represents the windows that cross the image's border.
    window_numbers = np.full(is_unknown.size, len(windows), np.int32)
    window_numbers[windows] = np.arange(len(windows))
    affinities = np.zeros((len(_WINDOW_OFFSETS), len(windows) + 1), np.float32)
    grid = np.zeros((5, 5, len(pixels)), np.float32)
    for member, (row, column) in enumerate(_WINDOW_OFFSETS):
        affinities[:, :-1] = np.einsum("iw,miw->mw", whitened[member], colors) + np.float32(1 / 9)
        pixel_windows = window_numbers[pixels - offsets[member]]
        grid[1 - row : 4 - row, 1 - column : 4 - column] -= affinities.take(pixel_windows, 1).reshape(
            3, 3, -1
        )
    weights = grid.reshape(25, -1)
    weights[12] -= weights.sum(axis=0)  # each row adds up to zero

    window_offsets = np.arange(-_RADIUS, _RADIUS + 1, dtype=np.int32)
    return weights, (window_offsets[:, None] * width + window_offsets).reshape(-1, 1) + pixels


def _solve_conjugate_gradient(
    weights: np.ndarray, columns: np.ndarray, residual: np.ndarray, iterations: int
) -> np.ndarray:
    """Preconditioned by the diagonal. Not SciPy's, which would be a fifth of the small install."""
    diagonal, gathered = weights[len(weights) // 2], np.empty_like(weights)
    solution, direction = np.zeros_like(residual), residual / diagonal
    energy = np.sum(residual * direction)
    tolerance = 1e-8 * energy
    for _ in range(iterations):
        if energy <= tolerance:
            break
        product = np.einsum("ij,ij->j", weights, direction.take(columns, out=gathered, mode="wrap"))
        step = energy / np.sum(direction * product)
        solution += step * direction
        residual = residual - step * product
        preconditioned = residual / diagonal
        energy, previous = np.sum(residual * preconditioned), energy
        direction = preconditioned + energy / previous * direction
    return solution
