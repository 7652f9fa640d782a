"""What a review costs beyond `exec`, on a real agent's turn."""

import os
from collections.abc import Iterator
from pathlib import Path

from measure import BACKLOT, TOOLS, Row, medians, once

TURN = """
use = ["preset:claude"]
fake.anthropic.replies = [{ shell = "expr 40000000 + 2424242" }, { when = "42424242", text = "Done." }]
"""
COMMAND = ["--use", "turn.toml", "--", "claude", "-p", "Add it up", "--allowedTools", "Bash"]


def turn() -> Iterator[Row]:
    Path("turn.toml").write_text(TURN)
    path = f"PATH={TOOLS / 'agents/bin'}:{os.environ['PATH']}"

    def took(*command: str) -> float:
        closed_stdin = ["sh", "-c", 'exec "$@" </dev/null', "sh"]
        return once(*closed_stdin, "env", path, BACKLOT, *command, *COMMAND)[0]

    ours, theirs = medians(7, lambda: took("review", "--quiet"), lambda: took("exec"))
    yield Row("`backlot review` of a turn of claude", ours, "`backlot exec`", theirs, "ms", 1.5)
