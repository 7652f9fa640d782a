"""What the benchmarks share: timing, servers, and a row of the result."""

import json
import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

BACKLOT = os.environ["BACKLOT"]
TOOLS = Path(os.environ["TOOLS"])
BWRAP = shlex.split("bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev")


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    unit: str
    #: The most that backlot may cost, as a multiple of what the peer costs.
    goal: float

    @property
    def cost(self) -> float:
        is_rate = self.unit.endswith("/s")
        return self.theirs / self.ours if is_rate else self.ours / self.theirs

    def __str__(self) -> str:
        verdict = "met" if self.cost <= self.goal else "missed"
        cells = [self.work, self.amount(self.ours), self.peer, self.amount(self.theirs)]
        return f"| {' | '.join(cells)} | {self.cost:.3g} | {self.goal:.3g}, {verdict} |"

    def amount(self, value: float) -> str:
        return f"{value:,.{1 if value < 100 else 0}f} {self.unit}"


def output(*command: str | Path) -> str:
    done = subprocess.run(
        command, text=True, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The measures take turns, so that a drift of the machine hits them alike."""
    values = [[measure() for measure in measures] for _ in range(rounds)]
    return [median(own) for own in zip(*values)]


def median_ms(runs: int, *commands: list[str]) -> list[float]:
    """For short commands, timed by hyperfine. They take turns too, in ten rounds."""
    times: list[list[float]] = [[] for _ in commands]
    options = ["--shell=none", "--style=none", "--warmup=1", "--export-json=times.json"]
    for _ in range(10):
        hyperfine = ["hyperfine", *options, f"--runs={max(runs // 10, 2)}"]
        subprocess.run([*hyperfine, *map(shlex.join, commands)], check=True, capture_output=True)
        for own, result in zip(times, json.loads(Path("times.json").read_text())["results"]):
            own.extend(result["times"])
        Path("times.json").unlink()
    return [1000 * median(own) for own in times]


def once(*command: str) -> tuple[float, float]:
    """Milliseconds, and the peak memory of the largest process in MB."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed:
        child = subprocess.Popen(command, stdout=printed)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            printed.seek(0)
            raise RuntimeError(f"{command} failed:\n{printed.read()}")
    return 1000 * (time.perf_counter() - began), usage.ru_maxrss * 1024 / 1e6


def scenario(name: str, text: str) -> str:
    path = Path(f"{name}.scenario.toml")
    path.write_text(text)
    return str(path)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def server(ready: str, *command: str | Path) -> Iterator[None]:
    """Runs a server from the line of its output that holds `ready` to the end of the block."""
    env = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
    ) as child:
        try:
            if not any(ready in line for line in child.stdout or []):
                raise RuntimeError(f"{command[0]} ended before it was ready")
            yield
        finally:
            child.terminate()
