"""The exceptions of this package."""

from collections.abc import Sequence

from ._values import Finding


class Failed(AssertionError):
    """The program under test did something wrong."""

    def __init__(self, report: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(report)
        #: The findings that no `allow` or `known` rule covers.
        self.findings = [finding for finding in findings if finding.disposition == "failed"]


class BacklotError(Exception):
    """backlot could not do what was asked."""


class Invalid(BacklotError, ValueError):
    """A setting is wrong. The message is the one that a scenario file would get."""


class Refused(BacklotError):
    """The request is not allowed here, or its scope is closed."""


class NotRun(BacklotError):
    """This machine lacks something that `requires` lists."""
