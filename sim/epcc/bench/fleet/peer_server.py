"""The same server and models with a peer's solver: one request at a time, at one budget, admitting everyone."""

import asyncio
import sys
from ipaddress import IPv4Address

import torch

from epcc.bench.fleet.swarm import TASK
from epcc.bench.peers import CEM, PeerPlanner, PeerSetting
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.fleet import Fleet
from epcc.service.registry import Offer, Registry
from epcc.service.routes import Route
from epcc.service.scheduler import Scheduler
from epcc.service.server import Listening, serve, stop_when_stdin_closes
from epcc.service.shelf import Shelf
from epcc.service.tokens import Rights


def main(rounds: int) -> None:
    stop_when_stdin_closes()
    torch.set_num_threads(1)
    planner = PeerPlanner(load_bundle(PRETRAINED / TASK.name), PeerSetting(CEM, 64, rounds, noise=1.8, greed=0.06))
    registry = Registry(Shelf())
    registry.offers = {TASK.name: Offer(Route(bundle=TASK.name), {TASK.name: planner})}
    fleet = Fleet(registry, Scheduler(1, None, max_batch=1), Rights(tasks=("*",)), max_streams=10**6)
    asyncio.run(serve(fleet, Listening(IPv4Address("127.0.0.1"), 0), lambda address, _: print(address, flush=True)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
