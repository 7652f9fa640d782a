"""What the Python client costs: a scope around each test, and a fresh `Sandbox`."""

import json
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from measure import BACKLOT, BWRAP, TOOLS, Row, medians, output

MAKE_VENV = Path(__file__).resolve().parents[2] / "clients/python/tests/make-venv"
#: Each test writes a file, so that its audit has something to search. A file that grew would make
#: late tests dearer for its size, and hide what their number costs.
SUITE = """
import pytest

@pytest.mark.parametrize("n", range({count}))
def test_it(n):
    with open("written", "w") as file:
        file.write(f"This is what test {{n}} wrote.")
"""
CONFTEST = """
import time

starts = []

def pytest_runtest_logstart():
    starts.append(1000 * time.perf_counter())

def pytest_unconfigure():
    print(starts)
"""
SANDBOXES = f"""
import backlot, json, subprocess, time

def ours():
    with backlot.Sandbox() as box:
        box.run(["true"])

def theirs():
    subprocess.run({[*BWRAP, "true"]}, check=True)

def ms(work):
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)

print(json.dumps([[ms(ours), ms(theirs)] for _ in range(200)]))
"""


def install() -> Path:
    """The `bin` of a new venv that has the client."""
    output(MAKE_VENV, Path("venv").absolute(), TOOLS / "python-client")
    os.environ["BACKLOT_BIN"] = BACKLOT
    return Path("venv/bin").absolute()


def scopes() -> Iterator[Row]:
    pytest = install() / "pytest"
    project = Path("project")
    (project / "tests").mkdir(parents=True)
    (project / "tests/conftest.py").write_text(CONFTEST)

    def last_500_ms(flag: str) -> float:
        printed = output("env", "-C", project, pytest, "-q", flag, "tests")
        starts = json.loads(printed.splitlines()[-1])
        return float(mean(after - before for before, after in pairwise(starts[-500:])))

    def row(work: str, count: int) -> Row:
        (project / "tests/test_it.py").write_text(SUITE.format(count=count))
        inside, outside = medians(
            3, lambda: last_500_ms("--backlot"), lambda: last_500_ms("--no-backlot")
        )
        return Row(work, inside - outside, "the bound", 3, "ms", 1)

    yield row("what a scope adds to a test", 500)
    yield row("the same at test 5,000", 5000)
    for number in range(50_000):
        folder = project / f"data/{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_text(str(number))
    yield row("the same among 50,000 files", 500)


def sandboxes() -> Iterator[Row]:
    rounds = json.loads(output(install() / "python", "-c", SANDBOXES))
    ours, theirs = (median(times) for times in zip(*rounds))
    yield Row("a fresh `Sandbox` with one command", ours, "bubblewrap", theirs, "ms", 2)
