"""Scopes of a process that itself runs in the sandbox, under `backlot exec --control`."""

import os
from collections.abc import Iterator

# Imported by name, since plug-ins that forbid the network replace `socket.socket`.
from socket import AF_UNIX, SHUT_RDWR, socket
from typing import Literal

from ._connection import Connection
from ._errors import BacklotError, Refused
from ._scope import Scope
from ._values import Table, Verdict

#: Fits in one message, even if each character takes twelve bytes of JSON.
PIECE_CHARACTERS = 4 << 20


def _pieces(text: str) -> Iterator[str]:
    """Cuts after a line, or else after a word, so that no credential is cut in two."""
    start = 0
    while len(text) > (limit := start + PIECE_CHARACTERS):
        end = text.rfind("\n", start, limit) + 1 or text.rfind(" ", start, limit) + 1 or limit
        yield text[start:end]
        start = end
    yield text[start:]


def _encodable(text: str) -> str:
    """A lone surrogate is no JSON."""
    return text.encode(errors="replace").decode()


class InnerScope(Scope):
    def __init__(self, connection: Connection, handle: int, name: str) -> None:
        super().__init__(connection, handle)
        self.name = name
        #: Whether it has fakes, faults, credentials or rules for scopes within it to see.
        self.has_tables = False
        self._replaced_variables: dict[str, str | None] = {}

    def __repr__(self) -> str:
        return f"<backlot.Scope {self.name}>"

    def search_output(self, name: str, text: str) -> str:
        """Has backlot search what was captured for credentials, and gives it with them masked."""
        return "".join(
            self._call("output.search", name=name, text=_encodable(piece))["masked"] or piece
            for piece in _pieces(text)
        )

    def _add(self, **tables: object) -> None:
        __tracebackhide__ = True
        super()._add(**tables)
        self.has_tables = True

    def _export(self, answer: Table) -> None:
        for name, value in (answer.get("variables") or {}).items():
            self._replaced_variables.setdefault(name, os.environ.get(name))
            os.environ[name] = value

    def _restore_variables(self) -> None:
        for name, value in self._replaced_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class Inside:
    """This process's connection, and the scope that its own actions belong to."""

    instance: "Inside | None" = None

    def __init__(self, path: str) -> None:
        self._socket = socket(AF_UNIX)
        # The suite may have set a default, and a step can take any time.
        self._socket.settimeout(None)
        try:
            self._socket.connect(path)
        except OSError as error:
            self._socket.close()
            raise BacklotError(f"cannot reach backlot at {path}: {error}") from None
        self._reader, self._writer = self._socket.makefile("rb"), self._socket.makefile("wb")
        self._connection = Connection(self._reader, self._writer)
        self._root: int = self._connection.hello["root"]
        self.joined: InnerScope | None = None
        self._has_joined_others = False
        Inside.instance = self

    def open(
        self, name: str, kind: Literal["test", "fixture"], file: str, outer: InnerScope | None
    ) -> InnerScope:
        """Opens a scope and joins it."""
        answer = self._connection.call(
            "scope.open", outer=self._handle_of(outer), name=name, kind=kind, file=file, join=True
        )
        self.joined = InnerScope(self._connection, answer["scope"], name)
        return self.joined

    def join(self, scope: InnerScope | None) -> None:
        """None leaves every scope."""
        if scope is not self.joined:
            self._connection.call("scope.join", scope=self._handle_of(scope))
            self.joined, self._has_joined_others = scope, scope is not None

    def close(self, scope: InnerScope, failed: bool, partial: bool = False) -> Verdict:
        if self.joined is scope and self._has_joined_others:
            # backlot would otherwise return this process to one of those.
            self.join(None)
        elif self.joined is scope:
            self.joined = None
        try:
            return scope._close(failed, partial=partial)
        finally:
            scope._restore_variables()

    def disconnect(self) -> None:
        Inside.instance = None
        # This also ends a read on another thread, which would otherwise keep the file locked.
        self._socket.shutdown(SHUT_RDWR)
        for end in (self._writer, self._reader, self._socket):
            end.close()

    def _handle_of(self, scope: InnerScope | None) -> int:
        return self._root if scope is None else scope._handle


def current() -> Scope:
    """The scope of the test or fixture that is running. A wider fixture gets its own this way."""
    __tracebackhide__ = True
    if Inside.instance is None or Inside.instance.joined is None:
        raise Refused("backlot.current() works in a test or fixture under `pytest --backlot`")
    return Inside.instance.joined
