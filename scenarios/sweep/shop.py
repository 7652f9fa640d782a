"""Stores one order for each key, in /tmp/orders."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

keys: set[str] = set()


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        keys.add(self.path)
        Path("/tmp/orders").write_text("".join(f"{key}\n" for key in keys))
        self.send_response(201)
        self.send_header("Content-Length", "0")
        self.end_headers()


HTTPServer(("127.0.0.1", 8000), Shop).serve_forever()
