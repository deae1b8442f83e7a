"""What a plan from pixels costs beside one from state, on the same server in the same run."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from tqdm import trange

from epcc.bench.launch import running_server
from epcc.bench.trials import Rig, Trial
from epcc.client.link import GrpcLink
from epcc.sim.tasks import TASKS, Purpose, start_seed
from epcc.v1.images import Encoding

_ENCODINGS: tuple[Encoding, ...] = ("jpeg", "png", "raw")


@dataclass(frozen=True)
class PlanCost:
    task: str
    encoding: Encoding | None  # None from state
    plan_ms: float  # the median of the server's stages together, decoding included
    against_state: float


@dataclass(frozen=True)
class CameraBenchmark:
    plans: list[PlanCost]

    def summary(self) -> str:
        rows = (
            f"{cost.task:<24}{cost.encoding or '':<8}{cost.plan_ms:>8.2f} ms{cost.against_state:>14.2f}×"
            for cost in self.plans
        )
        return "\n".join([f"{'task':<24}{'frames':<8}{'a plan':>11}{'against state':>15}", *rows])


def run_benchmark(episodes: int, seed: int) -> CameraBenchmark:
    costs = []
    with running_server() as server:
        for task in (task for task in TASKS.values() if not task.pixels):
            seeing = TASKS[f"{task.name}-pixels"]
            with ExitStack() as stack:
                rigs: dict[Encoding | None, Rig] = {None: Rig(task, GrpcLink([server.address]))}
                rigs |= {kind: Rig(seeing, GrpcLink([server.address]), encoding=kind) for kind in _ENCODINGS}
                for rig in rigs.values():
                    stack.enter_context(rig)
                times: dict[Encoding | None, list[float]] = {kind: [] for kind in rigs}
                # Taking turns, so that a change in the machine's speed falls on all alike.
                for episode in trange(episodes, desc=task.name, unit="start", leave=False, disable=None):
                    for kind, rig in rigs.items():
                        times[kind] += _plan_times_s(rig.run(start_seed(Purpose.REPORT, seed, episode)))
            medians = {kind: 1e3 * float(np.median(seconds)) for kind, seconds in times.items()}
            costs += [PlanCost(rigs[kind].task.name, kind, ms, ms / medians[None]) for kind, ms in medians.items()]
    return CameraBenchmark(costs)


def _plan_times_s(trial: Trial) -> list[float]:
    chunks = {chunk.step: chunk for chunk in trial.chunks if chunk}
    return [sum(chunk.timings_s.values()) for chunk in chunks.values()]
