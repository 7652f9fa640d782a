"""Makes each kind of gRPC call that its arguments name."""

import json
import os
import queue
import sys

import grpc

policy = {
    "maxAttempts": 2,
    "initialBackoff": "0.01s",
    "maxBackoff": "0.01s",
    "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
channel = grpc.secure_channel(
    "ticker.example.com", grpc.ssl_channel_credentials(), [("grpc.service_config", config)]
)


def echo(message):
    try:
        print(len(channel.unary_unary("/Ticker/Echo")(message)), "bytes")
    except grpc.RpcError as error:
        print(error.code().name, error.details())


def chat(*names, compression=None):
    """The server speaks first, and each message waits for the answer to the one before."""
    outbox = queue.Queue()
    answers = channel.stream_stream("/Ticker/Chat")(iter(outbox.get, None), compression=compression)
    print(next(answers).decode())
    for name in names:
        outbox.put(name.encode())
        print(next(answers).decode()[:9])
    outbox.put(None)
    print(list(answers), answers.code().name)


key = os.environ["KEY"]
calls = {
    "large": lambda: echo(b"x" * 3_000_000),
    "empty": lambda: echo(b""),
    "retry": lambda: echo(b"busy"),
    "limit": lambda: echo(b"greedy"),
    "chat": lambda: chat("Ann", "Bob"),
    "leak": lambda: chat("Ann", "Eve" + key),
    "packed": lambda: chat("Ann", "Eve" * 99 + key, compression=grpc.Compression.Gzip),
}
for name in sys.argv[1:]:
    calls[name]()
