"""A sandbox that is driven from outside."""

import atexit
import os
import sys
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ._errors import BacklotError, Failed, NotRun
from ._scope import Scope, StrPath
from ._server import SERVERS
from ._values import Verdict

if TYPE_CHECKING:
    from typing_extensions import Self


#: The sandboxes of this process that have not been audited yet.
_OPEN: "set[Sandbox]" = set()


class Sandbox(Scope):
    """Boots a sandbox. `scenario` is any top-level keys of a scenario file but `matrix`.

    Relative host paths start at `folder`, or else the current one. `out` is a folder for results.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        folder: StrPath | None = None,
        backend: str | None = None,
        seed: int | None = None,
        out: StrPath | None = None,
        **scenario: Any,
    ) -> None:
        __tracebackhide__ = True
        #: How the sandbox ended, once it is closed.
        self.verdict: Verdict | None = None
        self._server = SERVERS.acquire(None if out is None else os.path.abspath(out))
        try:
            booted = self._server.connection.call(
                "sandbox.boot",
                scenario=scenario,
                name=name,
                folder=os.path.abspath(folder or "."),
                backend=backend,
                seed=seed,
            )
        except BaseException:
            SERVERS.release(self._server)
            raise
        super().__init__(self._server.connection, booted["scope"])
        _OPEN.add(self)

    def close(self) -> None:
        """Audits and tears down. Raises `Failed` on a finding, or if a pinned bug is gone."""
        __tracebackhide__ = True
        if problem := self._tear_down(failed=False):
            raise problem

    def __enter__(self) -> "Self":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True
        if error is None:
            return self.close()
        try:
            problem = self._tear_down(failed=True)
        except BacklotError as failure:
            problem = failure
        # The block's own exception goes on, and the audit often explains it.
        if isinstance(error, Failed) and isinstance(problem, Failed):
            further = [finding for finding in problem.findings if finding not in error.findings]
            error.findings += further
            error.args = ("\n".join([str(error), *map(str, further)]),)
        elif problem is not None:
            # This is `add_note`, which Python 3.10 lacks.
            vars(error).setdefault("__notes__", []).append(f"backlot also found:\n{problem}")

    def _tear_down(self, failed: bool) -> Exception | None:
        if self not in _OPEN:
            return None
        _OPEN.discard(self)
        try:
            self.verdict = verdict = self._close(failed)
        finally:
            SERVERS.release(self._server)
        if verdict.status in ("error", "not_run"):
            return (BacklotError if verdict.status == "error" else NotRun)(verdict.report)
        if verdict.ok and not self._reply_errors:
            return None
        problem = Failed(verdict.report or "a reply function raised", verdict.findings)
        problem.__cause__ = next(iter(self._reply_errors), None)
        return problem


def _audit_the_forgotten() -> None:
    """A finding must not pass because nobody closed its sandbox."""
    problems = []
    for sandbox in list(_OPEN):
        try:
            sandbox.close()
        except (Failed, BacklotError) as problem:
            problems.append(f"backlot: in a Sandbox that was never closed:\n{problem}")
    if problems:
        print(*problems, sep="\n", file=sys.stderr, flush=True)
        sys.stdout.flush()
        # An exit handler has no other way to change the exit code.
        os._exit(1)


# Handlers run last first, so this comes before the servers are shut down.
atexit.register(_audit_the_forgotten)
os.register_at_fork(after_in_child=_OPEN.clear)
