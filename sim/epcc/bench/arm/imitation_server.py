"""The imitation baseline behind the planning protocol, so that `epcc run` can drive an arm with it."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import torch

from epcc.bench.imitation import Imitation
from epcc.service.conversation import Conversation, read_hello
from epcc.v1 import planner_pb2 as pb

TEMPERATURE = 0.0  # the best of 0, 0.2 and 0.4 on the pushing stand-in's tuning starts
_STREAMS = 256


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    policy = Imitation(folder, TEMPERATURE)

    def plan(requests: Iterator[pb.PlanRequest], _: grpc.ServicerContext) -> Iterator[pb.PlanResponse]:
        conversation = Conversation(policy, read_hello(next(requests)))
        yield conversation.welcome()
        yield from (conversation.answer(conversation.admit(request)) for request in requests)

    handler = grpc.stream_stream_rpc_method_handler(plan, pb.PlanRequest.FromString, pb.PlanResponse.SerializeToString)
    service = grpc.method_handlers_generic_handler("epcc.v1.PlannerService", {"Plan": handler})
    server = grpc.server(ThreadPoolExecutor(_STREAMS), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()  # until whoever started it has gone
    server.stop(None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
