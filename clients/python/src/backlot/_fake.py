"""Handles on the fakes and faults of a scope."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._values import Request, request_of

if TYPE_CHECKING:
    from ._scope import Scope

FixedReply: TypeAlias = str | Mapping[str, Any]
ReplyFunction: TypeAlias = Callable[[Request], FixedReply | Awaitable[FixedReply]]
#: An item of a fake's `replies`, or a function that makes one from the request.
Reply: TypeAlias = FixedReply | ReplyFunction


class Fake:
    def __init__(self, scope: Scope, name: str) -> None:
        self._scope = scope
        self.name = name

    def __repr__(self) -> str:
        return f"<backlot.Fake {self.name}>"

    def reply(self, *replies: Reply, times: int | Literal["any"] | None = None) -> None:
        """Adds to the script. Each reply answers one call, or `times` calls, and must be used."""
        __tracebackhide__ = True
        items = [self._item(reply, times) for reply in replies]
        self._scope._export(self._scope._call("fake.reply", fake=self.name, replies=items))

    @property
    def requests(self) -> list[Request]:
        """The model calls of this scope so far, or every request for a fake that is no vendor."""
        __tracebackhide__ = True
        return self._requests(all=False)

    @property
    def all_requests(self) -> list[Request]:
        """With side calls, model lists, token exchanges and unknown paths."""
        __tracebackhide__ = True
        return self._requests(all=True)

    def _requests(self, all: bool) -> list[Request]:
        __tracebackhide__ = True
        answer = self._scope._call("fake.requests", fake=self.name, all=all)
        return [request_of(request) for request in answer["requests"]]

    def _item(self, reply: Reply, times: int | str | None) -> FixedReply:
        item = {"callback": self._scope._add_callback(reply)} if callable(reply) else reply
        if times is None:
            return item
        return {"times": times, **({"text": item} if isinstance(item, str) else item)}


class Fault:
    def __init__(self, scope: Scope, name: str) -> None:
        self._scope = scope
        self.name = name

    def __repr__(self) -> str:
        return f"<backlot.Fault {self.name}>"

    def heal(self) -> None:
        __tracebackhide__ = True
        self._scope.step(heal=self.name)

    def inject(self) -> None:
        """Arms the fault again, after `heal`."""
        __tracebackhide__ = True
        self._scope.step(inject=self.name)
