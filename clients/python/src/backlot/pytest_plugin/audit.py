"""Gives each test, and each fixture that is wider than a test, a scope."""

import os
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Any

import pytest

# Not public, but what every plug-in that reruns or delays reports builds on.
from _pytest.runner import runtestprotocol

from .._errors import BacklotError
from .._inside import InnerScope, Inside
from . import outcome
from .helpers import stop_fork_server

#: Set while tests run, so that a pytest which a test starts stays a part of that test.
AUDITED_BY_PARENT = "BACKLOT_PYTEST_AUDITING"


@dataclass
class Fixture:
    """One life of a fixture that is wider than a test."""

    scope: InnerScope
    outer: "Fixture | None"
    has_failed: bool = False

    def with_tables(self) -> "list[Fixture]":
        """Those among it and its outer fixtures that declared something, innermost first."""
        further = self.outer.with_tables() if self.outer else []
        return [self, *further] if self.scope.has_tables else further


@dataclass
class Test:
    item: pytest.Item
    #: Opened late, because it lies within the scopes of fixtures that are set up first.
    scope: InnerScope | None = None
    #: The reports that have been made, and that nobody has been shown yet.
    held: list[pytest.TestReport] = field(default_factory=list)
    has_failed: bool = False
    #: pytest counts an expected failure as a skip too.
    was_skipped: bool = False
    #: How many sections of captured output are from earlier tries of this test.
    old_sections: int = 0


class Auditor:
    def __init__(self, control: str) -> None:
        self._control = control
        self._test: Test | None = None
        #: The fixtures that are set up, by name. One that overrides another comes after it.
        self._fixtures: dict[str, list[Fixture]] = {}
        #: Torn down, but still open, since the scope of the running test may lie within them.
        self._ended: list[Fixture] = []

    @cached_property
    def _inside(self) -> Inside:
        """Connects at the first test, so xdist's controller never does."""
        os.environ[AUDITED_BY_PARENT] = "1"
        return Inside(self._control)

    def pytest_report_header(self) -> str:
        return "backlot: the suite runs in a sandbox, and each test is audited"

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """As pytest's own, but reports after the teardown, when the test's verdict is known."""
        if self._let_another_plugin_run(item, nextitem):
            return True
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in runtestprotocol(item, log=False, nextitem=nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._test = Test(item, old_sections=len(item._report_sections))
        yield
        self._enter_test()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if request.scope == "function":
            self._enter_test()
            return (yield)
        before = self._inside.joined
        outer = self._innermost_of(fixturedef.argnames)
        name = f"{request.node.nodeid or 'session'} (fixture {fixturedef.argname})"
        file = request.node.nodeid.partition("::")[0]
        scope = self._inside.open(name, "fixture", file, outer.scope if outer else None)
        fixture = Fixture(scope, outer)
        self._fixtures.setdefault(fixturedef.argname, []).append(fixture)

        def begin_teardown() -> None:
            nonlocal before
            before = self._inside.joined
            self._inside.join(scope)

        def end_teardown() -> None:
            self._inside.join(before)
            alive = self._fixtures[fixturedef.argname]
            alive[:] = [other for other in alive if other is not fixture]
            self._ended.append(fixture)

        # Finalizers run last first, so these two surround the fixture's own.
        request.addfinalizer(end_teardown)
        try:
            return (yield)
        except BaseException:
            fixture.has_failed = True
            raise
        finally:
            request.addfinalizer(begin_teardown)
            self._inside.join(before)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = self._test
        if test is None or test.item is not item:
            return report
        test.held.append(report)
        test.has_failed |= report.failed
        test.was_skipped |= report.skipped
        if report.when == "teardown":
            self._test = None
            self._close_test(test, report)
            for problem in self._close_ended_fixtures():
                outcome.fail(report, problem)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Another plug-in may run the test, and show each report as soon as it is made.
        if self._test is not None:
            self._test.held = [held for held in self._test.held if held is not report]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """After `-x` or Ctrl-C, fixtures are torn down here, outside any test."""
        try:
            return (yield)
        finally:
            if self._test is not None and self._test.scope is not None:
                self._inside.close(self._test.scope, failed=True)
            for fixture in self._ended:
                fixture.has_failed = True
            terminal = session.config.pluginmanager.get_plugin("terminalreporter")
            for problem in self._close_ended_fixtures():
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
                if terminal is not None:
                    terminal.write_line(f"\n{problem}", red=True)

    def pytest_unconfigure(self) -> None:
        if "_inside" in vars(self):
            self._inside.disconnect()
            os.environ.pop(AUDITED_BY_PARENT, None)

    def _let_another_plugin_run(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """This plug-in replaces only pytest's own runner, and not one that reruns failed tests."""
        in_order = reversed(item.config.hook.pytest_runtest_protocol.get_hookimpls())
        _, *after_this = dropwhile(lambda hook: hook.plugin is not self, in_order)
        arguments = {"item": item, "nextitem": nextitem}
        return any(
            hook.function(*(arguments[name] for name in hook.argnames)) is not None
            for hook in takewhile(lambda hook: hook.plugin_name != "runner", after_this)
        )

    def _enter_test(self) -> None:
        __tracebackhide__ = True
        test = self._test
        if test is not None and test.scope is None:
            outer = self._innermost_of(getattr(test.item, "fixturenames", ()))
            file = test.item.location[0]
            within = outer.scope if outer else None
            test.scope = self._inside.open(test.item.nodeid, "test", file, within)

    def _innermost_of(self, names: Iterable[str]) -> Fixture | None:
        """The fixture to nest in, in order to see all that these fixtures declared."""
        __tracebackhide__ = True
        used = [self._fixtures[name][-1] for name in names if self._fixtures.get(name)]
        chains = [fixture.with_tables() for fixture in used]
        longest = max(chains, key=len, default=[])
        for chain in chains:
            if chain and not any(chain[0] is link for link in longest):
                pytest.fail(
                    f"{chain[0].scope.name} and {longest[0].scope.name} both declare something to "
                    "backlot, so the narrower one must take the other as an argument",
                    pytrace=False,
                )
        return longest[0] if longest else None

    def _close_test(self, test: Test, teardown: pytest.TestReport) -> None:
        if test.scope is None:
            return
        # A subtest's report is of the call too, and comes before that of the test itself.
        calls = [report for report in test.held if report.when == "call"]
        failed = [report for report in test.held if report.when == "setup" and report.failed]
        report = (calls or failed or [teardown])[-1]
        stop_fork_server()
        try:
            _search_captured(test, test.scope)
            verdict = self._inside.close(test.scope, test.has_failed, test.was_skipped)
        except BacklotError as error:
            return outcome.fail(report, f"backlot could not audit this test: {error}")
        if problem := outcome.problem_of(test.scope, verdict):
            outcome.fail(report, problem)
        elif verdict.status == "known" and not (test.has_failed or test.was_skipped):
            outcome.xfail(report, verdict)

    def _close_ended_fixtures(self) -> list[str]:
        problems = []
        while self._ended:
            fixture = self._ended.pop(0)
            stop_fork_server()
            try:
                verdict = self._inside.close(fixture.scope, fixture.has_failed)
                problem = outcome.problem_of(fixture.scope, verdict)
            except BacklotError as error:
                problem = f"backlot could not audit it: {error}"
            if problem:
                problems.append(f"At the end of {fixture.scope.name}:\n{problem}")
        return problems


def _search_captured(test: Test, scope: InnerScope) -> None:
    """Searches what pytest kept from the real streams.

    The reports get it masked. A key that pytest printed again would be a finding of the whole run.
    """
    for _, name, text in test.item._report_sections[test.old_sections :]:
        if text and (masked := scope.search_output(name, text)) != text:
            for report in test.held:
                report.sections = [
                    (title, masked if it == text else it) for title, it in report.sections
                ]
