"""A picture of the world model's error on held-out play."""

import math
from pathlib import Path

import torch
from matplotlib.figure import Figure

from epcc.data.files import replacing
from epcc.training.pipeline import Trained


def draw_errors(trained: Trained, path: Path) -> None:
    task = trained.manifest.task
    shown = [(index, value) for index, value in enumerate(task.observed) if value.role != "goal"]
    columns = min(5, len(shown))
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(7, 2.8 * columns), 2.6 * rows + 0.9), layout="constrained")
    seconds = (torch.arange(len(trained.errors)) + 1) / task.rate_hz
    for place, (index, value) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, place)
        low, median, high = trained.errors[..., index].quantile(torch.tensor([0.1, 0.5, 0.9]), dim=1)
        axes.plot(seconds, median, label="world model: median")
        axes.fill_between(seconds, low, high, alpha=0.2, label="10th to 90th percentile")
        axes.plot(seconds, trained.changes[..., index].mean(dim=1), "--", color="grey", label="mean change to predict")
        axes.set_title(value.name, parse_math=False)
        axes.set_ylabel(f"error ({value.unit})", parse_math=False)
        axes.set(xlabel="seconds ahead", ylim=(0, None))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"{task.name}: open-loop prediction on held-out play", parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
