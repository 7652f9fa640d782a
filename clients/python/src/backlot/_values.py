"""What backlot answers with, as plain values."""

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from json import loads
from typing import Any

Table = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """One thing that went wrong, with the keys that it has in `summary.json`."""

    kind: str
    subject: str
    message: str
    #: `failed`, or else `allowed` or `known` if a rule covers it.
    disposition: str
    step: str | None = None
    check: str | None = None
    expected: str | None = None
    actual: str | None = None
    reason: str | None = None
    issue: str | None = None

    def __str__(self) -> str:
        details = {"expected": self.expected, "actual": self.actual}
        lines = [f"  {name}: {text}" for name, text in details.items() if text is not None]
        return "\n".join([f"{self.kind}: {self.message}", *lines])


def findings_of(answer: Table) -> list[Finding]:
    names = [member.name for member in fields(Finding)]
    return [
        Finding(**{name: finding.get(name) for name in names})
        for finding in answer.get("findings") or []
    ]


@dataclass(frozen=True)
class Request:
    """A request that a fake received."""

    method: str
    host: str
    #: With its query.
    path: str
    #: The names are in lower case.
    headers: Mapping[str, str] = field(repr=False)
    content: bytes = field(repr=False)
    #: That of the response, or None if there was none.
    status: int | None

    @property
    def body(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def json(self) -> Any:
        return loads(self.content)


def request_of(table: Table) -> Request:
    encoded = table.get("body_base64")
    return Request(
        method=table["method"],
        host=table["host"],
        path=table["path"],
        headers=table["headers"],
        content=b64decode(encoded) if encoded else (table.get("body") or "").encode(),
        status=table.get("status"),
    )


@dataclass(frozen=True)
class Result:
    """How a step left its process."""

    name: str
    #: None while the process runs, and if a signal ended it.
    exit: int | None
    signal: str | None
    stdout: str
    stderr: str
    #: What its terminal shows, if it has one.
    screen: str | None
    #: The values that the step's `capture` found.
    captured: Mapping[str, str]


def result_of(answer: Table) -> Result:
    return Result(
        name=answer["name"],
        exit=answer.get("exit"),
        signal=answer.get("signal"),
        stdout=answer.get("stdout") or "",
        stderr=answer.get("stderr") or "",
        screen=answer.get("screen"),
        captured=answer.get("captured") or {},
    )


@dataclass(frozen=True)
class Verdict:
    """How a scope ended."""

    #: `passed`, `failed`, `known`, `fixed`, `not_run` or `error`.
    status: str
    #: Those that a rule covers are here too.
    findings: list[Finding]
    #: The explanation for people.
    report: str

    @property
    def ok(self) -> bool:
        return self.status in ("passed", "known")


def verdict_of(answer: Table) -> Verdict:
    report = answer.get("report") or answer.get("reason") or ""
    return Verdict(answer["status"], findings_of(answer), report.rstrip())
