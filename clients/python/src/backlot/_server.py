"""The `backlot serve` processes behind `Sandbox`."""

import atexit
import os
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired
from threading import Lock
from typing import ClassVar
from weakref import WeakSet

from ._connection import Connection
from ._executable import find_executable

#: How long a server may take to tear down and write its results.
EXIT_SECONDS = 60


class Server:
    """Ends when its stdin does, and so with this process, however that ends."""

    all: ClassVar["WeakSet[Server]"] = WeakSet()

    def __init__(self, *arguments: str) -> None:
        # In its own session, so that Ctrl-C reaches only Python, which then closes its sandboxes.
        command = [find_executable(), "serve", *arguments]
        self._process = Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self.users = 1
        Server.all.add(self)
        try:
            self.connection = Connection(self._stdout, self._stdin)
        except BaseException:
            self.stop()
            raise

    def disown(self) -> None:
        """For a forked child, whose copy of the pipe would keep the server from seeing its end."""
        if not self._stdin.closed:
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), self._stdin.fileno(), inheritable=False)

    def stop(self) -> None:
        with suppress(OSError):
            self._stdin.close()
        try:
            self._process.wait(EXIT_SECONDS)
        except TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._stdout.close()


class Servers:
    """Keeps one server for the next sandbox, which saves starting a process for each."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept: Server | None = None
        self._kept_for: object = None

    def acquire(self, out: str | None) -> Server:
        if out is not None:
            return Server("--out", out)
        if "BACKLOT_CONTROL" in os.environ:
            # Under `pytest --backlot`, a server that outlived its test would be a leak.
            return Server()
        # A server reads `PATH` and forwarded variables from the environment that it started with.
        surroundings = {**os.environ, "PYTEST_CURRENT_TEST": ""}, os.getcwd()
        with self._lock:
            if (
                self._kept is None
                or self._kept_for != surroundings
                or self._kept.connection.has_ended
            ):
                self._drop_kept()
                self._kept, self._kept_for = Server(), surroundings
            self._kept.users += 1
            return self._kept

    def release(self, server: Server) -> None:
        with self._lock:
            server.users -= 1
            is_unused = server.users == 0
        if is_unused:
            server.stop()

    def shut_down(self) -> None:
        with self._lock:
            self._drop_kept()

    def forget(self) -> None:
        """After a fork, the servers are the parent's."""
        for server in Server.all:
            server.disown()
        self._lock, self._kept = Lock(), None

    def _drop_kept(self) -> None:
        kept, self._kept = self._kept, None
        if kept is not None:
            kept.users -= 1
            if kept.users == 0:
                kept.stop()


SERVERS = Servers()
atexit.register(SERVERS.shut_down)
os.register_at_fork(after_in_child=SERVERS.forget)
