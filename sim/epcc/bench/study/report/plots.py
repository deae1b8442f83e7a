"""The sweeps as pictures, with 95% intervals."""

import base64
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from epcc.bench.methods import METHODS
from epcc.bench.study.design import Sweep
from epcc.bench.study.report.phases import PHASES, Phases, phases_of
from epcc.bench.study.report.results import Result, Results, Values
from epcc.bench.study.report.wording import COLOURS, WORDING
from epcc.data.files import replacing

_PANEL = (5.0, 3.3)  # inches
_SCORES: dict[str, Callable[[Result], tuple[float, ...]]] = {
    "Throughput (1/s)": lambda result: (result.scores.throughput, *result.scores.throughput_interval),
    "Success rate": lambda result: (result.scores.success_rate, *result.scores.success_rate_interval),
}
_THROUGHPUT = next(iter(_SCORES))


def pictures(sweep: Sweep, results: Results) -> dict[str, str]:
    """SVG as data URLs, by what they show."""
    drawn = {}
    if sweep.name == "contact":
        for task, cells in sweep.groups.items():
            if phases := phases_of(cells, results):
                drawn[f"Speed-up on {task}"] = axes = _panel()
                _draw_phases(axes, phases, str(task))
    elif sweep.numeric and any(cell in results for cell in sweep.cells):
        for score in _SCORES:
            drawn[f"{score}: {WORDING[sweep.name].title}"] = axes = _panel()
            _draw_sweep(axes, sweep, results, score)
    return {name: _data_url(axes) for name, axes in drawn.items()}


def draw_sweeps(sweeps: Sequence[Sweep], results: Results, path: Path) -> None:
    numeric = [sweep for sweep in sweeps if sweep.numeric]
    rows = (len(numeric) + 1) // 2
    figure = Figure(figsize=(2 * _PANEL[0], rows * _PANEL[1]), layout="constrained")
    for place, sweep in enumerate(numeric, 1):
        axes = figure.add_subplot(rows, 2, place)
        axes.set_title(WORDING[sweep.name].title, pad=36, fontweight="bold")  # above two rows of legend
        _draw_sweep(axes, sweep, results, _THROUGHPUT)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)


def _panel() -> Axes:
    return Figure(figsize=_PANEL, layout="constrained").add_subplot()


def _data_url(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), BytesIO() as file:
        figure.savefig(file, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _draw_sweep(axes: Axes, sweep: Sweep, results: Results, score: str) -> None:
    wording, swept = WORDING[sweep.name], np.array([*sweep.groups], float)
    for cells in zip(*sweep.groups.values(), strict=True):
        points = np.array([_SCORES[score](results[cell]) if cell in results else (np.nan,) * 3 for cell in cells])
        if any(cell in results for cell in cells):
            method = cells[0].method
            style = {"color": COLOURS[method], "label": METHODS[method], "markersize": 4, "capsize": 2}
            axes.errorbar(swept, points[:, 0], _errors(points), fmt="o-", **style)  # type: ignore[arg-type]
    for cell in (cell for cell in sweep.references if cell in results):
        value, low, high = _SCORES[score](results[cell])
        axes.axhline(value, color=COLOURS[cell.method], linestyle="--", label=METHODS[cell.method])
        axes.axhspan(low, high, color=COLOURS[cell.method], alpha=0.12, linewidth=0)
    axes.set(xscale="log" if sweep.name.startswith("amount") else "linear", xlabel=wording.swept, ylabel=score)
    axes.set_xticks(swept, [wording.label(key).partition(",")[0] for key in sweep.groups])
    axes.minorticks_off()
    axes.axhline(0, color="#9ca3af", linewidth=0.8)
    _finish(axes)


def _draw_phases(axes: Axes, phases: Phases, task: str) -> None:
    methods = [method for method in phases.results if method != "dp"]
    for shift, colour, (phase, words) in zip((-0.2, 0.2), ("#1e3a5f", "#9cc3e6"), PHASES.items(), strict=True):
        points = np.array([(phases.speed_up(method, phase) or (np.nan,) * 3)[:3] for method in methods])
        axes.bar(np.arange(len(methods)) + shift, points[:, 0], 0.38, yerr=_errors(points), color=colour, label=words)
    axes.set_xticks(range(len(methods)), [METHODS[method] for method in methods])
    axes.axhline(1, color=COLOURS["dp"], linestyle="--", linewidth=1)
    axes.set(xlabel=task, ylabel="Speed-up over imitation")
    _finish(axes)


def _errors(points: Values) -> Values:
    """(n, 3) of value, low and high → (2, n)"""
    return np.asarray(np.abs(points[:, 1:].T - points[:, 0]))


def _finish(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e7eb")
    axes.set_axisbelow(True)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="small", columnspacing=1
        )
    else:
        axes.text(0.5, 0.7, "missing", transform=axes.transAxes, ha="center", color="#6b7280")
