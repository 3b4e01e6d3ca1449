"""A generated dataset: one bright shape on a dull, cluttered ground."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def draw_pair(random: np.random.Generator, length: int = 128) -> tuple[np.ndarray, np.ndarray]:
    height, width = (int(size) for size in random.integers(length * 3 // 4, length * 5 // 4, 2))
    image = cv2.resize(
        random.uniform(60, 160, (4, 4, 1)) + random.uniform(-20, 20, (4, 4, 3)), (width, height)
    )
    for _ in range(3):
        image[_draw_blob(random, height, width) > 0] = random.uniform(50, 190) + random.uniform(-15, 15, 3)
    mask = _draw_blob(random, height, width)
    image[mask > 0] = random.permutation(
        [random.uniform(200, 255), random.uniform(0, 255), random.uniform(0, 50)]
    )
    return np.clip(image + random.normal(0, 6, image.shape), 0, 255).astype(np.uint8), mask


def _draw_blob(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    corners = int(random.integers(4, 9))
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + random.uniform(0, 2 * np.pi)
    spokes = random.uniform(0.18, 0.36, (corners, 1)) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points = (random.uniform(0.3, 0.7, 2) + spokes) * (width, height)
    return cv2.fillPoly(np.zeros((height, width), np.uint8), [points.astype(np.int32)], 255)


def write_shapes(images: Path, masks: Path, count: int, seed: int = 0, length: int = 128) -> None:
    random = np.random.default_rng(seed)
    images.mkdir(parents=True, exist_ok=True)
    masks.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        image, mask = draw_pair(random, length)
        Image.fromarray(image).save(images / f"{index:04d}.jpg", quality=92)
        Image.fromarray(mask).save(masks / f"{index:04d}.png")
