"""JSON-RPC with backlot, a message a line."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import count

# Imported by name, so that a test which patches these modules does not patch backlot.
from json import dumps, loads
from threading import Condition, Lock, Thread
from typing import IO, Any

from ._errors import BacklotError, Invalid, NotRun, Refused
from ._values import Table

PROTOCOL = 1
MAX_MESSAGE_BYTES = 64 << 20
ERRORS: dict[int, type[BacklotError]] = {-32602: Invalid, 1: Refused, 2: NotRun}
CALLBACK_FAILED = -32000


def _as_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"backlot takes JSON values, paths and timedeltas, not {type(value).__name__}")


class Connection:
    """Any number of threads may call at once.

    Callers take turns at reading, so the process under test gains no thread until a reply is a
    function. From then on one thread keeps reading, since backlot may ask at any time.
    """

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader = reader
        self._writer = writer
        self._write_lock = Lock()
        self._ids = count(1)
        self._callbacks: dict[int, Callable[[Table], object]] = {}
        # Guards the four members below it.
        self._changed = Condition()
        self._answers: dict[int, Table] = {}
        self._is_reading = False
        self._has_listener = False
        self._why_ended: str | None = None
        self.hello: Table = self.call("hello", protocol=PROTOCOL)

    @property
    def has_ended(self) -> bool:
        return self._why_ended is not None

    def call(self, method: str, /, **params: object) -> Any:
        __tracebackhide__ = True
        number = next(self._ids)
        given = {name: value for name, value in params.items() if value is not None}
        self._send({"id": number, "method": method, "params": given})
        answer = self._wait_for(number)
        if error := answer.get("error"):
            raise ERRORS.get(error["code"], BacklotError)(error["message"])
        return answer["result"]

    def add_callback(self, callback: Callable[[Table], object]) -> int:
        number = next(self._ids)
        self._callbacks[number] = callback
        with self._changed:
            if not self._has_listener:
                self._has_listener = True
                Thread(target=self._listen, name="backlot-listener", daemon=True).start()
        return number

    def remove_callback(self, number: int) -> None:
        del self._callbacks[number]

    def _send(self, message: Table) -> None:
        __tracebackhide__ = True
        line = dumps({"jsonrpc": "2.0", **message}, default=_as_json, allow_nan=False).encode()
        if len(line) >= MAX_MESSAGE_BYTES:
            raise Invalid(f"a message to backlot may have 64 MiB, and this has {len(line):,} bytes")
        with self._write_lock:
            try:
                self._writer.write(line + b"\n")
                self._writer.flush()
            except (OSError, ValueError) as error:
                self._why_ended = f"backlot has ended: {error}"
                raise BacklotError(self._why_ended) from None

    def _wait_for(self, number: int) -> Table:
        while True:
            with self._changed:
                while self._is_reading and number not in self._answers:
                    self._changed.wait()
                if number in self._answers:
                    return self._answers.pop(number)
                if self._why_ended is not None:
                    raise BacklotError(self._why_ended)
                self._is_reading = True
            try:
                self._read_one()
            finally:
                with self._changed:
                    self._is_reading = False
                    self._changed.notify_all()

    def _listen(self) -> None:
        # No call has the number 0, so this reads until the connection ends.
        with suppress(BacklotError):
            self._wait_for(0)

    def _read_one(self) -> None:
        try:
            message = loads(self._reader.readline())
        except (OSError, ValueError):
            self._why_ended = "backlot ended without an answer; its stderr may say why"
            return
        if "method" in message:
            # On a thread of its own, because the function may itself call backlot.
            Thread(target=self._answer, args=(message,), name="backlot-reply", daemon=True).start()
        elif message.get("id") is None:
            self._why_ended = f"backlot could not read a message: {message['error']['message']}"
        else:
            with self._changed:
                self._answers[message["id"]] = message

    def _answer(self, message: Table) -> None:
        params = message["params"]
        try:
            result = self._callbacks[params["callback"]](params["request"])
            self._send({"id": message["id"], "result": result})
        # pytest.fail raises a BaseException, and the program waits for an answer in any case.
        except BaseException as error:  # noqa: BLE001
            failure = {"code": CALLBACK_FAILED, "message": f"{type(error).__name__}: {error}"}
            with suppress(BacklotError):
                self._send({"id": message["id"], "error": failure})
