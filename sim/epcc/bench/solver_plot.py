"""The solver benchmark as a picture."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from epcc.bench.solver_bench import Benchmark
from epcc.bench.solver_trial import TASK
from epcc.data.files import replacing


def draw_sweep(result: Benchmark, path: Path) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.add_subplot()
    solvers = list(dict.fromkeys(point.solver for point in result.points))
    for label in dict.fromkeys(point.label for point in result.points):
        points = [point for point in result.points if point.label == label]
        borrowed = points[0].assisted
        axes.errorbar(
            [point.cpu_ms for point in points],
            [point.throughput for point in points],
            [point.throughput_error for point in points],
            fmt="o:" if borrowed else "o-",
            color=f"C{solvers.index(points[0].solver)}",
            alpha=0.45 if borrowed else 1,
            markersize=4,
            label=label,
        )
    ours = result.default
    axes.axhspan(ours.throughput - ours.throughput_error, ours.throughput + ours.throughput_error, alpha=0.1)
    compared = (ours, result.peer)
    times, throughputs = [point.cpu_ms for point in compared], [point.throughput for point in compared]
    axes.plot(times, throughputs, "ko", markersize=13, fillstyle="none", label="the two settings compared")
    axes.set(xscale="log", xlabel="CPU time a plan (ms)", ylabel="task throughput (1/s), ± one standard error")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=FormatStrFormatter("%g"),
        minor_formatter=NullFormatter(),
    )
    axes.set_title(f"{TASK.name}, {result.episodes} starts: {result.speedup_at_equal_throughput:.1f}× less time a plan")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
