"""Drive the gym-pusht package's simulator with a running `epcc serve`. Needs only the light client and gym-pusht."""

import argparse
import json
import math
import statistics

import gymnasium

from epcc.client import Session, connect

HOLD_STEPS = 50  # the block must stay at the goal for 5 s
TASKS = {"pusht": (0.0, 450), "slippery-pusht": (math.exp(-1 / 0.75), 600)}  # the space's damping, and steps allowed


def run_episode(env: gymnasium.Env, planner: Session, seed: int, steps: int) -> float | None:
    """The seconds until the block came to the goal and stayed, or None."""
    planner.reset(seed)
    seen, info = env.reset(seed=seed)
    since = 0
    for step in range(steps + 1):
        *place, angle = info["block_pose"]
        if math.dist(place, (256, 256)) > 20 or abs(math.remainder(angle - math.pi / 4, math.tau)) > math.radians(20):
            since = step + 1
        elif step - since >= HOLD_STEPS:
            return since / 10
        seen, *_, info = env.step(planner.act(seen if isinstance(seen, dict) else {"state": seen}))
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=[*TASKS, *(f"{name}-pixels" for name in TASKS)], default="pusht")
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--episodes", type=int, default=10)
    options = parser.parse_args()
    damping, steps = TASKS[options.task.removesuffix("-pixels")]
    kind = "pixels_agent_pos" if options.task.endswith("-pixels") else "state"
    env = gymnasium.make(
        "gym_pusht:gym_pusht/PushT-v0", obs_type=kind, damping=damping, disable_env_checker=True
    ).unwrapped
    times = []
    with connect(options.server, task=options.task, realtime=False) as planner:
        for seed in range(options.episodes):
            times.append(run_episode(env, planner, seed, steps))
            print(f"start {seed}: " + ("failed" if times[-1] is None else f"at the goal after {times[-1]:.1f} s"))
    successes = [time for time in times if time is not None]
    rates = [-10 / steps if time is None else 1 / (time + HOLD_STEPS / 10) for time in times]
    scores = {
        "success_rate": len(successes) / len(times),
        "median_ttc_s": statistics.median(successes) if successes else None,
        "throughput": statistics.mean(rates),
        "throughput_error": statistics.pstdev(rates) / math.sqrt(len(rates)),
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
