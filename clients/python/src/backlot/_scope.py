"""A scope: one test, one fixture or one whole sandbox, with its own scripts and verdict."""

import os
from collections.abc import Awaitable, Sequence
from datetime import timedelta
from itertools import count
from typing import Any, Literal

from ._connection import Connection
from ._errors import Failed
from ._fake import Fake, Fault, FixedReply, Reply, ReplyFunction
from ._process import Process
from ._values import (
    Finding,
    Result,
    Table,
    Verdict,
    findings_of,
    request_of,
    result_of,
    verdict_of,
)

StrPath = str | os.PathLike[str]
#: argv, or a string for `sh -c`.
Command = str | Sequence[StrPath]


class Scope:
    """Keyword arguments are the keys of scenario files, with the same checks and messages."""

    def __init__(self, connection: Connection, handle: int) -> None:
        self._connection = connection
        self._handle = handle
        self._numbers = count(1)
        self._callbacks: list[int] = []
        #: What reply functions raised. They run on other threads, where nobody would see it.
        self._reply_errors: list[BaseException] = []
        self.openai = Fake(self, "openai")
        self.anthropic = Fake(self, "anthropic")
        self.gemini = Fake(self, "gemini")
        self.vertex = Fake(self, "vertex")
        self.bedrock = Fake(self, "bedrock")

    def fake(self, name: str, *, replies: Sequence[Reply] = (), **keys: Any) -> Fake:
        """Declares `[fake.NAME]`. With a name alone, gives the fake that has it."""
        __tracebackhide__ = True
        fake = Fake(self, name)
        if keys:
            self._add(fake={name: keys})
        if replies:
            fake.reply(*replies)
        return fake

    def fault(self, name: str | None = None, **keys: Any) -> Fault:
        """Declares and arms `[fault.NAME]`. With a name alone, gives the fault that has it."""
        __tracebackhide__ = True
        if name is not None and not keys:
            return Fault(self, name)
        name = name or f"fault-{self._handle}-{next(self._numbers)}"
        self._add(fault={name: keys})
        return Fault(self, name)

    def credential(self, name: str, **keys: Any) -> None:
        """Declares `[credential.NAME]`."""
        __tracebackhide__ = True
        self._add(credential={name: keys})

    def allow(self, kind: str, **keys: Any) -> None:
        """Lets such a finding happen."""
        __tracebackhide__ = True
        self._add(allow=[{"kind": kind, **keys}])

    def known(self, kind: str, **keys: Any) -> None:
        """Pins a bug: such a finding must happen."""
        __tracebackhide__ = True
        self._add(known=[{"kind": kind, **keys}])

    def reset(self, part: Literal["fakes", "replies", "faults", "credentials", "rules"]) -> None:
        """Takes back what this scope has added of that part."""
        __tracebackhide__ = True
        self._call("scope.reset", part=part)

    def run(self, command: Command, **keys: Any) -> Result:
        """Runs a command to its end. It must exit with 0, unless `exit` says otherwise."""
        __tracebackhide__ = True
        return self.step(run=command, **keys)

    def start(self, command: Command, *, name: str | None = None, **keys: Any) -> Process:
        """Starts a command, and waits until it is `ready`."""
        __tracebackhide__ = True
        name = name or f"process-{next(self._numbers)}"
        return Process(self, self.step(start=command, name=name, **keys))

    def advance(self, duration: str | timedelta) -> None:
        """Moves the sandbox's clock on."""
        __tracebackhide__ = True
        self.step(advance=duration)

    def step(self, **keys: Any) -> Result:
        """Carries out any `[[step]]`, and raises `Failed` if one of its own checks fails."""
        __tracebackhide__ = True
        step = {key: value for key, value in keys.items() if value is not None}
        answer = self._call("step", step=step)
        result = result_of(answer)
        if findings := findings_of(answer):
            streams = {"stdout": result.stdout, "stderr": result.stderr}
            tails = [_tail(name, text) for name, text in streams.items() if text]
            raise Failed("\n".join([*map(str, findings), *tails]), findings)
        return result

    def read(self, path: StrPath) -> str:
        """The text of a file in the sandbox."""
        __tracebackhide__ = True
        text: str | None = self._call("file.read", path=path)["text"]
        if text is None:
            raise FileNotFoundError(f"the sandbox has no file {os.fspath(path)}")
        return text

    def sql(self, db: StrPath, query: str) -> list[list[Any]]:
        """The rows of a query on a copy of a SQLite database in the sandbox."""
        __tracebackhide__ = True
        rows: list[list[Any]] = self._call("sql", db=db, query=query)["rows"]
        return rows

    def audit(self) -> list[Finding]:
        """The findings so far, including those that a rule covers."""
        __tracebackhide__ = True
        return findings_of(self._call("scope.audit"))

    def _call(self, method: str, /, **params: object) -> Any:
        __tracebackhide__ = True
        return self._connection.call(method, scope=self._handle, **params)

    def _add(self, **tables: object) -> None:
        __tracebackhide__ = True
        self._export(self._call("scope.add", **tables))

    def _export(self, answer: Table) -> None:
        """Takes the variables of new credentials. Only a caller inside the sandbox needs them."""

    def _look_at(self, name: str) -> Result:
        __tracebackhide__ = True
        return result_of(self._call("process.read", name=name))

    def _add_callback(self, function: ReplyFunction) -> int:
        def compute(request: Table) -> object:
            try:
                reply = function(request_of(request))
                return _await(reply) if isinstance(reply, Awaitable) else reply
            except BaseException as error:
                self._reply_errors.append(error)
                raise

        self._callbacks.append(self._connection.add_callback(compute))
        return self._callbacks[-1]

    def _close(self, failed: bool, **params: object) -> Verdict:
        try:
            return verdict_of(self._call("scope.close", failed=failed, **params))
        finally:
            while self._callbacks:
                self._connection.remove_callback(self._callbacks.pop())


def _await(reply: Awaitable[FixedReply]) -> FixedReply:
    # Imported here, since it takes longer than the rest of this package.
    import asyncio

    async def wait() -> FixedReply:
        return await reply

    return asyncio.run(wait())


def _tail(name: str, text: str) -> str:
    return "\n  | ".join([f"{name}:", *text.splitlines()[-20:]])
