"""Stores each order, once for each Idempotency-Key."""

import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer

db = sqlite3.connect("orders.db")
db.execute("CREATE TABLE orders (key TEXT UNIQUE, item TEXT)")


class Orders(BaseHTTPRequestHandler):
    def do_POST(self):
        item = self.rfile.read(int(self.headers["Content-Length"])).decode()
        key = self.headers["Idempotency-Key"]
        with db:
            db.execute("INSERT OR IGNORE INTO orders VALUES (?, ?)", (key, item))
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", 8000), Orders).serve_forever()
