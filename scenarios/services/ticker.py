"""A gRPC server. Its messages are plain bytes, so it needs no generated code."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import grpc


def count(request, context):
    context.set_trailing_metadata([("sent", request.decode())])
    for number in range(1, int(request) + 1):
        yield f"tick {number}".encode()


def forever(request, context):
    for number in itertools.count(1):
        yield f"tick {number}".encode()
        time.sleep(0.05)


def chat(requests, context):
    yield b"who is there?"
    for request in requests:
        yield b"hello " + request


def echo(request, context):
    if not request:
        context.abort(grpc.StatusCode.NOT_FOUND, "nothing to echo")
    return request


methods = {
    "Count": grpc.unary_stream_rpc_method_handler(count),
    "Forever": grpc.unary_stream_rpc_method_handler(forever),
    "Chat": grpc.stream_stream_rpc_method_handler(chat),
    "Echo": grpc.unary_unary_rpc_method_handler(echo),
}
server = grpc.server(
    ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("Ticker", methods)]
)
server.add_insecure_port("127.0.0.1:50051")
server.start()
server.wait_for_termination()
