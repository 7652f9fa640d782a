"""A notes API on port 8000 that keeps its notes in SQLite, and demands $NOTES_TOKEN."""

import json
import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def query(sql, *values):
    with closing(sqlite3.connect("notes.db", timeout=30)) as db, db:
        return db.execute(sql, values).fetchall()


class Notes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(lambda: [text for (text,) in query("SELECT text FROM notes")])

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        self.answer(lambda: query("INSERT INTO notes VALUES (?)", text))

    def answer(self, act):
        is_known = self.headers["authorization"] == f"Bearer {os.environ['NOTES_TOKEN']}"
        self.send_response(200 if is_known else 401)
        body = json.dumps(act() if is_known else "who are you?").encode()
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


query("CREATE TABLE IF NOT EXISTS notes (text)")
ThreadingHTTPServer(("127.0.0.1", 8000), Notes).serve_forever()
