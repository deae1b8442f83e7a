"""The demo: imitation and EPCC from the same starts."""

from pathlib import Path

from epcc.bench.animation import save_race
from epcc.bench.imitation import imitation_link
from epcc.bench.launch import running_server
from epcc.bench.trials import Evaluation, Rig
from epcc.client.link import GrpcLink, Link
from epcc.sim.tasks import Purpose, SimTask, start_seed


def run_demo(task: SimTask, episodes: int, seed: int, out: Path) -> None:
    print("Starting the planning service...", flush=True)
    with running_server("--task", task.name) as server:
        links: dict[str, Link] = {"Imitation": imitation_link(task), "EPCC": GrpcLink([server.address])}
        results = {}
        for name, link in links.items():
            with Rig(task, link) as rig:
                results[name] = rig.evaluate(episodes, seed=seed, label=name)
        _print_table(task, results)
        start = start_seed(Purpose.REPORT, seed, _typical_episode(results["Imitation"], results["EPCC"], task.limit_s))
        trials = {}
        for name, link in links.items():
            with Rig(task, link, view=True) as rig:
                trials[name] = rig.run(start)
    save_race(task, trials, out)
    print(f"Saved the start with the median speed-up to {out}")


def _typical_episode(slow: Evaluation, fast: Evaluation, limit_s: float) -> int:
    ratios = [
        (limit_s if one is None else one) / max(0.1, limit_s if other is None else other)
        for one, other in zip(slow.completions_s, fast.completions_s, strict=True)
    ]
    return sorted(range(len(ratios)), key=ratios.__getitem__)[len(ratios) // 2]


def _print_table(task: SimTask, results: dict[str, Evaluation]) -> None:
    print(f"\n{task.name:<16}{'success':>9}{'time to goal':>15}{'throughput':>13}{'a plan (median, p99)':>25}")
    for name, result in results.items():
        scores = result.scores
        time = "none" if scores.median_ttc_s is None else f"{scores.median_ttc_s:.1f} s"
        latency = "{median:.1f} ms, {p99:.1f} ms".format(**result.round_trip_ms)
        print(f"{name:<16}{scores.success_rate:>9.0%}{time:>15}{scores.throughput:>11.3f}/s{latency:>25}")
    print(f"\n{scores.episodes} starts each. EPCC's plan time is a whole gRPC round trip; imitation runs in-process.")
