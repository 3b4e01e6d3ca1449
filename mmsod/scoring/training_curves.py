"""Drawing a run's losses, learning rate and validation scores. It imports no torch."""

import json
import sys
from pathlib import Path

import numpy as np

from mmsod.io.outputs import write_png

HISTORY_NAME = "curves.jsonl"
_PANELS = {"loss": "Loss", "lr": "Learning rate", "val": "Validation"}
# One curve by step, for each name in each panel.
History = dict[str, dict[str, dict[int, float]]]


def read_history(work_directory: Path) -> History:
    """Join the records of a run's processes. Each starts by discarding the steps that it will repeat."""
    rows: list[dict] = []
    for path in sorted(work_directory.glob(f"*/{HISTORY_NAME}")):
        for line in path.read_text().split("\n")[:-1]:  # the last line may be incomplete
            row = json.loads(line)
            if "start" in row:
                rows = [earlier for earlier in rows if earlier["step"] <= row["start"] and row["start"] > 0]
            else:
                rows.append(row)
    history: History = {}
    for row in rows:
        for panel in _PANELS:
            for name, value in row.get(panel, {}).items():
                history.setdefault(panel, {}).setdefault(name, {})[row["step"]] = value
    return history


def draw_curves(work_directory: Path, output_path: Path) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    history = read_history(work_directory)
    panels = [panel for panel in _PANELS if panel in history]
    if not panels:
        return
    figure = Figure((5 * len(panels), 4), dpi=110)
    figure.subplots_adjust(0.16 / len(panels), 0.13, 0.99, 0.92, wspace=0.22)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False, sharex=True)[0], panels):
        for name, curve in history[panel].items():
            axes.plot(list(curve), list(curve.values()), label=name, marker="." if len(curve) < 30 else None)
        axes.set(title=_PANELS[panel], xlabel="Step")
        axes.grid(alpha=0.3)
        if panel != "lr":
            axes.legend(fontsize="small", ncols=1 + len(history[panel]) // 6)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    write_png(output_path, np.asarray(canvas.buffer_rgba())[..., :3])


if __name__ == "__main__":
    draw_curves(*map(Path, sys.argv[1:]))
