"""A gRPC planner that says only what a test tells it to, and when."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

import grpc

from epcc.v1 import planner_pb2 as pb
from epcc.v1.planner_pb2_grpc import PlannerServiceServicer, add_PlannerServiceServicer_to_server

UNKNOWN_FIELD = b"\xfa\x07\x03new"  # number 127, as a later release might add to any message


class MockPlanner(PlannerServiceServicer):
    def __init__(self, welcome):
        self.welcome = welcome
        self.answer = None  # from a query to its chunk; without one, replies are withheld
        self.hellos, self.metadata, self.queries = [], [], []
        self.streams_ended = 0
        self.server = grpc.server(ThreadPoolExecutor(4))
        add_PlannerServiceServicer_to_server(self, self.server)
        self.port = self.server.add_insecure_port("127.0.0.1:0")

    def send(self, chunk):
        """On the newest stream. A status code in place of a chunk ends it."""
        self._outbox.put(chunk)

    def Plan(self, requests, context):
        self.hellos.append(next(requests).hello)
        self.metadata.append(dict(context.invocation_metadata()))
        self._outbox = outbox = SimpleQueue()
        threading.Thread(target=self._read, args=(requests, outbox), daemon=True).start()
        yield from _from_a_later_release(pb.PlanResponse(welcome=self.welcome))
        for reply in iter(outbox.get, None):
            if isinstance(reply, grpc.StatusCode):
                context.abort(reply, "as the test asked")
            yield from _from_a_later_release(pb.PlanResponse(chunk=reply))

    def _read(self, requests, outbox):
        with suppress(grpc.RpcError):  # clients end a stream by cancelling it
            for request in requests:
                self.queries.append(request.query)
                if answer := self.answer:
                    outbox.put(answer(request.query))
        self.streams_ended += 1
        outbox.put(None)


def _from_a_later_release(response):
    """A response of an unknown kind, then this one with an unknown field."""
    yield pb.PlanResponse.FromString(UNKNOWN_FIELD)
    getattr(response, response.WhichOneof("message")).MergeFromString(UNKNOWN_FIELD)
    yield response
