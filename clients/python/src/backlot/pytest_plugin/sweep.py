"""`--backlot-sweep`: runs one test under `backlot sweep`, and tells that how each run of it went."""

import argparse
import os
import re
import shlex
from collections.abc import Generator

import pytest

from .._errors import BacklotError, Failed

#: Set in the sandbox of each run.
VARIABLE = "BACKLOT_PYTEST_SWEEP"
#: Printed unless an assertion failed, so that a wrong result is an exit of 0 without it.
HELD = "backlot: no assertion of the test failed"
#: The exit code with which `backlot sweep --control` leaves a run unjudged.
CANNOT_TELL = 77
#: An assertion on one of these sees a retry, or an error that the code did report.
CHANGED_BY_FAULTS = re.compile(
    r"requests\b|call_count|attempts|retries|returncode|exit|status|\.ok\b|error|stderr|elapsed",
    re.IGNORECASE,
)
#: pytest's own files would be points too.
QUIET_PYTEST = ["-p", "no:cacheprovider", "--capture=sys"]


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("backlot")
    group.addoption(
        "--backlot-sweep",
        action="store_true",
        help="run the one selected test again and again, with one fault each time",
    )
    group.addoption(
        "--backlot-sweep-options",
        metavar="TEXT",
        help="options of `backlot sweep`, such as '--deep --max-runs 30'; implies --backlot-sweep",
    )
    group.addoption(
        "--backlot-faults",
        metavar="FILE",
        help="run with the faults that a sweep wrote to FILE; implies --backlot",
    )


def is_sweep(options: argparse.Namespace) -> bool:
    return bool(
        getattr(options, "backlot_sweep", False) or getattr(options, "backlot_sweep_options", None)
    )


def needs_sandbox(options: argparse.Namespace) -> bool:
    return is_sweep(options) or bool(getattr(options, "backlot_faults", None))


def adapt(config: pytest.Config, arguments: list[str]) -> list[str]:
    """Makes the arguments of `backlot exec` into those that these options ask for."""
    options = config.known_args_namespace
    executable, subcommand, *rest = arguments
    flags, command = rest[: rest.index("--")], rest[rest.index("--") :]
    if options.backlot_faults:
        flags.append(f"--use={config.invocation_params.dir / options.backlot_faults}")
    if not is_sweep(options):
        return [executable, subcommand, *flags, *command]
    try:
        own = shlex.split(options.backlot_sweep_options or "")
    except ValueError as error:
        raise pytest.UsageError(f"--backlot-sweep-options: {error}") from None
    flags = [flag for flag in flags if not flag.startswith(("--copy-out", "--skip-time"))]
    addopts = f"{os.environ.get('PYTEST_ADDOPTS', '')} {shlex.join(QUIET_PYTEST)}"
    variables = [f"{VARIABLE}=1", "PYTHONDONTWRITEBYTECODE=1", f"PYTEST_ADDOPTS={addopts}"]
    flags += [f"--env={variable}" for variable in variables]
    return [executable, "sweep", *flags, f"--expect={HELD}", *own, *command]


def configure(config: pytest.Config) -> None:
    if os.environ.pop(VARIABLE, None):
        config.pluginmanager.register(Swept(), "backlot-swept")


class Swept:
    """In the sandbox. An exception is a loud failure, and a failed assertion a wrong result."""

    def __init__(self) -> None:
        #: `None` until the test has run or failed.
        self._exit: int | None = None
        self._is_wrong = False

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if len(session.items) != 1:
            raise pytest.UsageError(
                f"--backlot-sweep takes one test, and {len(session.items)} are selected; "
                "name it, as in tests/test_app.py::test_save"
            )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if not self._exit and not self._is_wrong:
            if call.excinfo is not None:
                self._judge(call.excinfo)
            elif call.when == "call":
                self._exit = 0
        return (yield)

    def _judge(self, raised: pytest.ExceptionInfo[BaseException]) -> None:
        own_failures = (BacklotError, Failed, pytest.fail.Exception, pytest.skip.Exception)
        if isinstance(raised.value, own_failures):
            self._exit = CANNOT_TELL
        elif not isinstance(raised.value, AssertionError):
            self._exit = 1
        elif not _is_pytests(raised):
            # An `assert` in the code under test is that code's way to fail.
            self._exit = 1
        elif CHANGED_BY_FAULTS.search(str(raised.traceback[-1].statement)):
            self._exit = CANNOT_TELL
        else:
            self._exit, self._is_wrong = 0, True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        # backlot has the findings from their source, so they need not fail pytest too.
        try:
            return (yield)
        finally:
            if self._exit is not None:
                session.exitstatus = self._exit
                if not self._is_wrong:
                    os.write(1, f"\n{HELD}\n".encode())


def _is_pytests(raised: pytest.ExceptionInfo[BaseException]) -> bool:
    """Whether the assertion is in a module that pytest rewrote, or is one of unittest's."""
    names = raised.traceback[-1].frame.f_globals
    return "@py_builtins" in names or "__unittest" in names
