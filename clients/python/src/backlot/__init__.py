"""Runs programs and tests in a throwaway sandbox with a fake internet, and names what they leak."""

from ._errors import BacklotError, Failed, Invalid, NotRun, Refused
from ._fake import Fake, Fault, Reply
from ._inside import current
from ._process import Process
from ._sandbox import Sandbox
from ._scope import Scope
from ._values import Finding, Request, Result, Verdict

__all__ = [
    "BacklotError",
    "Failed",
    "Fake",
    "Fault",
    "Finding",
    "Invalid",
    "NotRun",
    "Process",
    "Refused",
    "Reply",
    "Request",
    "Result",
    "Sandbox",
    "Scope",
    "Verdict",
    "current",
]
