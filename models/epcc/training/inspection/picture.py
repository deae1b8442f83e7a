"""A picture of one recording, or of play over demonstrations."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from epcc.data.episodes import Episodes, Floats
from epcc.data.files import replacing
from epcc.models.coverage import observed, speeds
from epcc.models.task import TaskSpec

_MOST_POINTS = 4000
_MOST_VALUES = 48


def draw_recordings(task: TaskSpec, recordings: Mapping[str, Episodes], title: str, path: Path) -> None:
    """Episode lengths, the robot's speeds, where the robot and the objects go, and each value's distribution."""
    histograms = [("episode length", "s", [one.lengths / np.float32(task.rate_hz) for one in recordings.values()])]
    by_unit = [speeds(task, one) for one in recordings.values()]
    histograms += [("robot's speed", f"{unit}/s", [one[unit] for one in by_unit]) for unit in by_unit[0]]
    overview, maps = len(histograms), []
    for role in ("robot", "object", "goal"):
        values, columns = observed(task, next(iter(recordings.values())), role)
        every = [observed(task, one, role)[1] for one in recordings.values()]
        histograms += [(value.name, value.unit, [one[:, at] for one in every]) for at, value in enumerate(values)]
        plain = [at for at in np.argsort(-columns.std(axis=0)) if not values[at].angle]
        pair = sorted([at for at in plain if values[at].unit == values[plain[0]].unit][:2])
        if len(pair) == 2:
            maps.append((role, [values[at] for at in pair], [one[:, pair] for one in every]))
    histograms = histograms[: overview + _MOST_VALUES]
    count = len(histograms) + len(maps)
    across = 5 if count <= 20 else 7
    down = math.ceil(count / across)
    figure = Figure(figsize=(2.7 * across, 2.4 * down + 0.8), layout="constrained")
    panels = [figure.add_subplot(down, across, place + 1) for place in range(count)]
    for axes, (name, unit, samples) in zip(panels[:overview] + panels[overview + len(maps) :], histograms, strict=True):
        _histogram(axes, dict(zip(recordings, samples, strict=True)))
        axes.set_title(name, parse_math=False, fontsize=10)
        axes.set_xlabel(unit, parse_math=False)
    for axes, (role, (across_value, up_value), points) in zip(panels[overview:], maps, strict=False):
        for number, one in enumerate(points):
            some = one[:: math.ceil(len(one) / _MOST_POINTS)]
            axes.scatter(*some.T, s=2, alpha=0.4, linewidths=0, color=f"C{number}", zorder=-number)
        axes.set_title(f"where the {role} is", fontsize=10)
        axes.set_xlabel(f"{across_value.name} ({across_value.unit})", parse_math=False)
        axes.set_ylabel(f"{up_value.name} ({up_value.unit})", parse_math=False)
    if len(recordings) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(title, parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=90)


def _histogram(axes: Axes, samples: Mapping[str, Floats]) -> None:
    """Each is scaled to its own peak, so that a little of one shows beside much of another."""
    edges = np.histogram_bin_edges(np.concatenate(list(samples.values()), dtype=float), 40)
    for label, values in samples.items():
        counts = np.histogram(values, edges)[0]
        axes.stairs(counts / max(1, counts.max()), edges, fill=True, alpha=0.5, label=label)
    axes.set_yticks([])
    axes.locator_params(axis="x", nbins=4)
