"""A handle on a command that runs in the background."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._errors import Refused
from ._values import Result

if TYPE_CHECKING:
    from ._scope import Scope


class Process:
    """Each method is the step of that name, and takes that step's keys."""

    def __init__(self, scope: Scope, started: Result) -> None:
        self._scope = scope
        self.name = started.name
        #: The values that `capture` found while the command started.
        self.captured: Mapping[str, str] = started.captured

    def __repr__(self) -> str:
        return f"<backlot.Process {self.name}>"

    def send(self, text: str | None = None, **keys: Any) -> None:
        """Writes `text`, with no newline added. On a terminal, `keys=["Enter"]` follows it."""
        __tracebackhide__ = True
        self._scope.step(send=self.name, text=text, **keys)

    def until(self, output: Any = None, **keys: Any) -> Result:
        """Waits until the matcher `output`, or `screen`, holds."""
        __tracebackhide__ = True
        return self._scope.step(until=self.name, output=output, **keys)

    def screen(self) -> str:
        """The text that its terminal shows now."""
        __tracebackhide__ = True
        shown = self._scope._look_at(self.name).screen
        if shown is None:
            raise Refused(f"step {self.name} has no terminal; start it with tty=True")
        return shown

    def resize(self, cols: int, rows: int) -> None:
        """Changes the size of its terminal, as dragging the window does."""
        __tracebackhide__ = True
        self._scope.step(resize=self.name, size={"cols": cols, "rows": rows})

    def wait(self, **keys: Any) -> Result:
        __tracebackhide__ = True
        return self._scope.step(wait=self.name, **keys)

    def stop(self, **keys: Any) -> Result:
        __tracebackhide__ = True
        return self._scope.step(stop=self.name, **keys)

    def hangup(self, **keys: Any) -> Result:
        """Closes its terminal, as closing the window does, and waits for it to end."""
        __tracebackhide__ = True
        return self._scope.step(hangup=self.name, **keys)
