import socket

with socket.create_server(("127.0.0.1", 3334)) as server:
    print("listening", flush=True)
    while True:
        server.accept()[0].close()
