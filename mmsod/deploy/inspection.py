"""The maps that a network computes on its way: ITSD's Figure 7, and CPD's Figure 4."""

import os

import cv2
import numpy as np
import torch

from mmsod.deploy.network import load_network
from mmsod.errors import InputError
from mmsod.io.images import ImageSource, read_image
from mmsod.io.outputs import check_finite_map, quantize_map
from mmsod.models.segmentors import BinarySegmentor


class MapInspector:
    """Computes a model's intermediate maps.

    Args:
        model: A bundled model's name, a checkpoint or a packed file.
    """

    def __init__(self, model: str | os.PathLike) -> None:
        self._network = load_network(model)
        if not isinstance(self._network.model, BinarySegmentor):
            raise InputError("intermediate maps need a CPD or BinarySegmentor model")

    @torch.no_grad()
    def __call__(self, source: ImageSource) -> dict[str, np.ndarray]:
        """Return each map by name, as float32 probabilities at the image's size."""
        image = read_image(source)
        inputs = self._network.normalize(torch.tensor(self._network.spec.resize_input(image)[None]))
        maps = {
            name: batch[0, 0].numpy()
            for name, batch in self._network.model.compute_intermediate_maps(inputs).items()
        }
        for values in maps.values():
            check_finite_map(values)
        # A stream's maps are numbered from the finest. The others keep the network's order.
        names = sorted(maps, key=lambda name: (name == "final", name if name[-1].isdigit() else ""))
        return {name: cv2.resize(maps[name], image.shape[1::-1]).clip(0, 1) for name in names}


def draw_heat_map(image: np.ndarray, probability_map: np.ndarray) -> np.ndarray:
    colors = cv2.cvtColor(
        cv2.applyColorMap(quantize_map(probability_map), cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB
    )
    return cv2.addWeighted(image, 0.45, colors, 0.55, 0)
