"""Slow gRPC and WebSocket servers, and their clients. Both WebSocket ends ping every 20 seconds."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import websockets


def answer_call(request, context):
    time.sleep(40)
    return b"late"


async def serve_calls():
    methods = {"Ask": grpc.unary_unary_rpc_method_handler(answer_call)}
    server = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("Slow", methods)]
    )
    server.add_insecure_port("127.0.0.1:50051")
    server.start()
    server.wait_for_termination()


async def call():
    with grpc.secure_channel("calls.example", grpc.ssl_channel_credentials()) as channel:
        for seconds in (100, 30):
            try:
                print(channel.unary_unary("/Slow/Ask")(b"", timeout=seconds).decode())
            except grpc.RpcError as error:
                print(error.code().name)


async def answer_message(socket):
    await socket.recv()
    await asyncio.sleep(600)
    await socket.send("late")


async def serve_messages():
    async with websockets.serve(answer_message, "127.0.0.1", 8000) as server:
        await server.serve_forever()


async def listen():
    for host in ("feed.example", "echo.example"):
        async with websockets.connect(f"wss://{host}") as socket:
            await socket.send("hello")
            print(await socket.recv())


asyncio.run(globals()[sys.argv[1]]())
