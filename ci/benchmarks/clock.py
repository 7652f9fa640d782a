"""What the virtual clock gains on real agents that wait, and what it costs one that works."""

import json
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from measure import BACKLOT, TOOLS, Row, medians, once, output, scenario

SCENARIOS = Path(__file__).resolve().parents[2] / "scenarios"
SILENT = """
use = ["preset:{agent}"]
timeout = "5m"
clock = {{ skip = true, limit = "2h" }}
fake.{vendor}.replies = [{{ text = "Too late.", times = "any" }}]
fault.silence = {{ fake = "{vendor}", action = "{action}" }}
step = [{{ run = {command}, exit = 1 }}]
"""
AGENTS = [
    ("claude", "anthropic", "hold", ["claude", "-p", "Hello"]),
    ("codex", "openai", "stall", ["codex", "exec", "--skip-git-repo-check", "Hello"]),
]


def processor_ms(*command: str) -> float:
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1000 * (usage.ru_utime + usage.ru_stime)

    before = so_far()
    once(*command)
    return so_far() - before


def clock() -> Iterator[Row]:
    output("bash", SCENARIOS.parent / "ci/install/agents.sh")
    os.environ["PATH"] = f"{TOOLS}/agents/bin:{os.environ['PATH']}"
    for agent, vendor, action, command in AGENTS:
        text = SILENT.format(agent=agent, vendor=vendor, action=action, command=command)
        output(BACKLOT, "run", "--out", agent, scenario(agent, text))
        (result,) = json.loads(Path(agent, "summary.json").read_text())["scenarios"]
        took, lived = result["duration_ms"], result["clock"]["sandbox_ms"]
        yield Row(f"{agent} against a silent vendor", took, "real time", lived, "ms", 0.01)

    turn = [BACKLOT, "run", str(SCENARIOS / "agents/claude.scenario.toml")]
    ours, theirs = medians(
        9, lambda: processor_ms(*turn, "--skip-time"), lambda: processor_ms(*turn)
    )
    yield Row("processor time of claude's turn, skipping", ours, "without", theirs, "ms", 1.1)
