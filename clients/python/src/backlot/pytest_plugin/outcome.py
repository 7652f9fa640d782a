"""Puts a scope's verdict into pytest's reports."""

import traceback

import pytest

from .._inside import InnerScope
from .._values import Verdict


def problem_of(scope: InnerScope, verdict: Verdict) -> str | None:
    """The text of the failure, if the scope failed."""
    parts = [] if verdict.ok else [verdict.report or f"backlot: {verdict.status}"]
    if verdict.status == "fixed":
        parts.insert(0, "[XPASS(strict)] a bug that is pinned as known no longer shows")
    for error in scope._reply_errors:
        parts.append("A reply function raised:\n" + "".join(traceback.format_exception(error)))
    return "\n".join(parts) or None


def fail(report: pytest.TestReport, problem: str) -> None:
    if not report.failed:
        report.outcome = "failed"
        report.longrepr = problem
        # An xfail mark expects the test's own failure. Findings are pinned with `known`.
        vars(report).pop("wasxfail", None)
    elif add_section := getattr(report.longrepr, "addsection", None):
        # Unlike the report's own sections, this reaches junit.xml and ignores --show-capture.
        add_section("backlot", problem)
    else:
        report.longrepr = f"{report.longrepr}\n{problem}"


def xfail(report: pytest.TestReport, verdict: Verdict) -> None:
    """Marks a test that passed, and whose pinned bugs all showed."""
    known = [finding for finding in verdict.findings if finding.disposition == "known"]
    reasons = [it.issue or it.reason or f"{it.kind}: {it.subject}" for it in known]
    report.outcome = "skipped"
    report.longrepr = verdict.report
    report.wasxfail = "; ".join(dict.fromkeys(reasons))
