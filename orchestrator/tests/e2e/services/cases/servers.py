"""A WebSocket server on port 8001, and on 8002 a proxy whose every tunnel leads to an echo."""

import socketserver
import threading

from websockets.sync.server import serve


def converse(socket):
    socket.send(socket.request.headers["host"])
    try:
        for message in socket:
            if message == "bye":
                socket.close(4002, "as you wish")
            else:
                socket.send(message)
                socket.send("and?")
    finally:
        print("client closed", socket.close_code, socket.close_reason, flush=True)


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        request = self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        if b"echo.test:7" not in request:
            self.wfile.write(b"HTTP/1.1 403 No\r\nconnection: close\r\n\r\n" + request)
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for line in self.rfile:
            self.wfile.write(request + line.upper())


proxy = socketserver.ThreadingTCPServer(("", 8002), Tunnel)
threading.Thread(target=proxy.serve_forever, daemon=True).start()
serve(converse, "127.0.0.1", 8001, subprotocols=["v1"]).serve_forever()
