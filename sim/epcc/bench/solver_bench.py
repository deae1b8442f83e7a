"""Our solver beside its peers: CPU time a plan at equal task throughput."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from tqdm import tqdm

from epcc.bench.peers import CEM, MPPI, PeerSetting, cem_solver_class
from epcc.bench.solver_rate import core_gflop_s, plan_flops
from epcc.bench.solver_trial import TASK, Point, measure, workers
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.sim.tasks import Purpose

# The winners of `epcc bench solver --tune`.
_PEERS = (
    PeerSetting(CEM, 128, 3, noise=1.8, greed=0.06),
    PeerSetting(MPPI, 128, 3, noise=1.8, greed=2.0),
    PeerSetting(CEM, 128, 3, noise=1.8, greed=0.06, assisted=True),
    PeerSetting(MPPI, 128, 3, noise=1.8, greed=15.0, assisted=True),
)
# (samples, rounds), cheapest first.
_PEER_BUDGETS = ((64, 1), (192, 1), (64, 2), (64, 3), (128, 2), (64, 4), (128, 3), (256, 3), (256, 5), (384, 8))
_OUR_BUDGETS = ((16, 1), (32, 2), (128, 5))  # without shortcuts, beside the bundle's own
_FAR_BEHIND = 20  # times our time a plan


@dataclass(frozen=True)
class Benchmark:
    speedup_at_equal_throughput: float  # ours at its defaults, against the cheapest peer on the torch model
    speedup_over_assisted: float  # the same, when the peers are given our runtime, proposals and shortcuts
    speedup_without_shortcuts: float  # our search alone, against the cheapest peer on the torch model that equals it
    episodes: int
    default: Point
    peer: Point
    assisted_peer: Point
    points: list[Point]
    plan_gflop_s: float  # our default's matrix products, over the whole time of its plans
    core_gflop_s: float

    def summary(self) -> str:
        lines = [f"{'solver':<40}{'rollouts':>10}{'CPU ms':>9}{'working':>9}{'success':>9}   throughput"]
        lines += [
            f"{point.label:<40}{f'{point.samples}×{point.rounds}':>10}{point.cpu_ms:>9.2f}{point.working_cpu_ms:>9.2f}"
            f"{point.success_rate:>9.1%}   {point.throughput:.4f} ± {point.throughput_error:.4f}"
            for point in self.points
        ]
        for speedup, peer in (
            (self.speedup_at_equal_throughput, self.peer),
            (self.speedup_over_assisted, self.assisted_peer),
        ):
            reach = "equal throughput" if matches(peer, self.default) else "its best throughput, which is below ours"
            lines.append(
                f"{speedup:.1f}× less time a plan than {peer.label} ({peer.samples}×{peer.rounds}), at {reach};"
                f" {peer.working_cpu_ms / self.default.working_cpu_ms:.1f}× while working, before the hold"
            )
        lines.append(f"{self.speedup_without_shortcuts:.1f}× without shortcuts, at the throughput of our search alone")
        lines.append(
            f"A plan runs at {self.plan_gflop_s:.0f} GFLOP/s: {self.plan_gflop_s / self.core_gflop_s:.0%} of this"
            f" core's matrix-multiply rate of {self.core_gflop_s:.0f}"
        )
        return "\n".join(lines)


def matches(peer: Point, ours: Point) -> bool:
    return peer.throughput >= ours.throughput - ours.throughput_error


def rival(peers: Sequence[Point], ours: Point) -> Point:
    """Each solver's cheapest setting within a standard error of our throughput, or else its best; then the fastest."""
    entries = []
    for solver in {point.solver for point in peers}:
        own = [point for point in peers if point.solver == solver]
        best = max(own, key=lambda point: point.throughput)
        entries.append(min((point for point in own if matches(point, ours)), key=lambda p: p.cpu_ms, default=best))
    return min(entries, key=lambda point: point.cpu_ms)


def run_benchmark(episodes: int, seed: int) -> Benchmark:
    cem_solver_class()  # fails now if it is missing
    with workers() as pool, tqdm(desc="Settings measured", unit="setting") as progress:

        def submit(setting: PeerSetting | dict[str, object]) -> Future[Point]:
            future = pool.submit(measure, setting, episodes, Purpose.REPORT, seed)
            future.add_done_callback(lambda _: progress.update())
            return future

        searches = [{}, *({"samples": samples, "rounds": rounds} for samples, rounds in _OUR_BUDGETS)]
        futures = [submit({}), *(submit({"shortcuts": False, "search": search}) for search in searches)]
        default, searching = (future.result() for future in futures[:2])
        with ThreadPoolExecutor(len(_PEERS)) as threads:
            sweeps = list(threads.map(lambda peer: _sweep(peer, default, submit), _PEERS))
        ours = sorted((future.result() for future in futures), key=lambda point: point.cpu_ms)
    peers = [point for sweep in sweeps for point in sweep]
    in_torch, assisted = (rival([p for p in peers if p.assisted == kind], default) for kind in (False, True))
    alone = rival([point for point in peers if not point.assisted], searching).cpu_ms / searching.cpu_ms
    speedups = in_torch.cpu_ms / default.cpu_ms, assisted.cpu_ms / default.cpu_ms, alone
    bundle = load_bundle(PRETRAINED / TASK.name)
    flops = sum(share * plan_flops(bundle, budget) for budget, share in default.budgets.items())
    rates = 1e-6 * flops / default.cpu_ms, core_gflop_s()
    return Benchmark(*speedups, episodes, default, in_torch, assisted, ours + peers, *rates)


def _sweep(peer: PeerSetting, ours: Point, submit: Callable[[PeerSetting], Future[Point]]) -> list[Point]:
    """Raise the budget until the peer has caught up or is far slower: dearer settings could only add to our lead."""
    points = []
    for samples, rounds in _PEER_BUDGETS:
        points.append(submit(replace(peer, samples=samples, rounds=rounds)).result())
        if matches(points[-1], ours) or points[-1].cpu_ms > _FAR_BEHIND * ours.cpu_ms:
            break
    return points
