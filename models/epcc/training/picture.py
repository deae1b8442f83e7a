"""Training's closing report, as a picture: the verdict, what it rests on, and the error in each observed value."""

import math
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from epcc.data.files import replacing
from epcc.training.evidence import Evidence
from epcc.training.pipeline import Trained
from epcc.training.report import reason_lines
from epcc.training.verdict import POOR_ON_DEMONSTRATIONS, POOR_ON_PLAY, USELESS, headline

_COLOURS = {"fit": "tab:green", "limited": "darkorange", "unfit": "tab:red"}
_COLUMNS = 5


def draw_report(trained: Trained, path: Path) -> None:
    task, reasons = trained.manifest.task, reason_lines(trained, 105)
    shown = [index for index, value in enumerate(task.modelled) if value.role != "goal"]
    heights = max(2.6, 0.8 + 0.2 * len(reasons)), 2.4 * math.ceil(len(shown) / _COLUMNS) + 0.9
    figure = Figure(figsize=(14, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    words, bars = top.subplots(1, 2, width_ratios=(2, 1))
    words.set_axis_off()
    title, colour = f"{task.name}. {headline(trained.fitness)}", _COLOURS[trained.fitness.verdict]
    words.set_title(title, loc="left", color=colour, weight="bold", size=14, parse_math=False)
    words.text(0, 0.95, "\n".join(reasons), va="top", linespacing=1.4, parse_math=False)
    _draw_misses(bars, trained.evidence)
    _draw_errors(bottom, trained, shown)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)


def _draw_misses(axes: Axes, evidence: Evidence) -> None:
    bars = [(f"demonstrations: {role}", miss, POOR_ON_DEMONSTRATIONS) for role, miss in evidence.demonstrations.items()]
    for low, high, miss in evidence.bands or ():
        pace = f"{low:g} to {high:g}×" if high < math.inf else f"over {low:g}×"
        bars.append((f"play at {pace}: {evidence.subject}", miss, POOR_ON_PLAY))
    for label, miss, poor in reversed(bars):
        colour = _COLOURS["fit" if miss < poor else "limited" if miss < USELESS else "unfit"]
        axes.bar_label(axes.barh(label, min(miss, 1), color=colour), [f"{miss:.0%}"], padding=3)
    axes.set(xlim=(0, 1.15), title=f"Share of the motion missed, {evidence.ahead_s:.2g} s ahead")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_errors(figure: SubFigure, trained: Trained, shown: list[int]) -> None:
    task = trained.manifest.task
    seconds = (torch.arange(len(trained.errors)) + 1) / task.rate_hz
    for place, index in enumerate(shown, start=1):
        axes = figure.add_subplot(math.ceil(len(shown) / _COLUMNS), min(_COLUMNS, len(shown)), place)
        low, median, high = trained.errors[..., index].quantile(torch.tensor([0.1, 0.5, 0.9]), dim=1)
        axes.plot(seconds, median, label="world model: median")
        axes.fill_between(seconds, low, high, alpha=0.2, label="10th to 90th percentile")
        axes.plot(seconds, trained.changes[..., index].mean(dim=1), "--", color="grey", label="mean change to predict")
        axes.set_title(task.modelled[index].name, parse_math=False)
        axes.set_ylabel(f"error ({task.modelled[index].unit})", parse_math=False)
        axes.set(xlabel="seconds ahead", ylim=(0, None))
        axes.title.set_fontsize(10)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"Open-loop prediction on held-out {trained.held_out}")
