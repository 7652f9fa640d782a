"""One turn of real Claude Code with a shell command, against a model on the loopback.

It brings its own model, so that it runs the same in backlot and in any other sandbox.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CALL = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
ARGUMENTS = {"type": "input_json_delta", "partial_json": '{"command": "ls"}'}
TEXT = {"type": "text", "text": ""}
WORDS = {"type": "text_delta", "text": "Done."}
USAGE = {"input_tokens": 1, "output_tokens": 1}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        is_over = b"toolu_1" in self.rfile.read(int(self.headers["content-length"]))
        message = {"id": "msg_1", "role": "assistant", "content": [], "usage": USAGE}
        ending = {"stop_reason": "end_turn" if is_over else "tool_use"}
        events: dict[str, dict[str, object]] = {
            "message_start": {"message": {"type": "message", "model": "claude", **message}},
            "content_block_start": {"index": 0, "content_block": TEXT if is_over else CALL},
            "content_block_delta": {"index": 0, "delta": WORDS if is_over else ARGUMENTS},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": ending, "usage": USAGE},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for name, event in events.items():
            data = json.dumps({"type": name, **event})
            self.wfile.write(f"event: {name}\ndata: {data}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def main(claude: str) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "ANTHROPIC_API_KEY": "made-up",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        command = [claude, "--allowedTools=Bash", "-p", "List the files"]
        said = subprocess.check_output(command, env=env, cwd=home, stdin=subprocess.DEVNULL)
    if said.strip() != b"Done.":
        sys.exit(f"claude said {said!r}")


if __name__ == "__main__":
    main(sys.argv[1])
