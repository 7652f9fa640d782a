"""Prints a stream of ticker.example.com, and how it ended."""

import sys

import grpc

with grpc.secure_channel("ticker.example.com", grpc.ssl_channel_credentials()) as channel:
    call = channel.unary_stream(f"/Ticker/{sys.argv[1]}")(b"5")
    try:
        for message in call:
            print(message.decode(), flush=True)
    except grpc.RpcError:
        pass
    print(call.code().name, dict(call.trailing_metadata()))
