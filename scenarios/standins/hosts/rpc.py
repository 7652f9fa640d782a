"""A small JSON-RPC client for an agent on stdio."""

import json
import subprocess


class Agent:
    """`on_message` gets each notification and request, and returns a request's result."""

    def __init__(self, argv, on_message):
        self.process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.on_message = on_message
        self.last_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.stdin.close()
        self.process.wait()

    def send(self, **message):
        print(
            json.dumps({"jsonrpc": "2.0", **message}),
            file=self.process.stdin,
            flush=True,
        )

    def request(self, method, **params):
        """Gives the whole response, be it a result or an error."""
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        return self.until(lambda message: "method" not in message)

    def call(self, method, **params):
        response = self.request(method, **params)
        if "error" in response:
            raise SystemExit(f"{method} failed: {response['error']['message']}")
        return response["result"]

    def until(self, is_wanted):
        for line in self.process.stdout:
            message = json.loads(line)
            if "method" in message:
                result = self.on_message(message)
                if "id" in message:
                    self.send(id=message["id"], result=result)
            if is_wanted(message):
                return message
        raise SystemExit(f"the agent went away with status {self.process.wait()}")
