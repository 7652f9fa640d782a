"""What sandboxes cost: one, thousands, their process trace, many steps, and a sweep."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from measure import BACKLOT, BWRAP, TOOLS, Row, median_ms, medians, once, output, scenario

EXEC = [BACKLOT, "exec", "--"]
SAVES = """
[[step]]
run = "set -e; for n in a b c d e f g h i j; do echo new >$n.tmp; sync $n.tmp; mv $n.tmp $n; done"

[[step]]
always = true
run = "for n in ?; do test ! -e $n || grep -q new $n || exit 1; done"
"""


def boot() -> Iterator[Row]:
    ours, theirs = median_ms(500, [*EXEC, "true"], [*BWRAP, "true"])
    yield Row("`backlot exec -- true`", ours, "bubblewrap", theirs, "ms", 1.5)


def vertex() -> Iterator[Row]:
    boots = [[BACKLOT, "exec", f"--fake={kind}", "--", "true"] for kind in ("vertex", "openai")]
    ours, theirs = median_ms(100, *boots)
    yield Row("a boot with the `vertex` fake", ours, "one with `openai`", theirs, "ms", 4)


def execs() -> Iterator[Row]:
    loop = ["sh", "-c", "for i in $(seq 1000); do /bin/true; done"]
    ours, theirs = medians(31, lambda: once(*EXEC, *loop)[0], lambda: once(*BWRAP, *loop)[0])
    yield Row("a loop of 1,000 execs", ours, "bubblewrap", theirs, "ms", 1.4)


def agent() -> Iterator[Row]:
    shutil.copy(Path(__file__).with_name("turn.py"), "turn.py")
    claude = str(TOOLS / "agents/bin/claude")
    turn = ["/usr/bin/python3", "turn.py", claude]
    inside = [BACKLOT, "exec", f"--program={claude}", "--credential=TOKEN", "--", *turn]
    outside = [*BWRAP, "--tmpfs", "/tmp", "--ro-bind", os.getcwd(), os.getcwd(), *turn]
    ours, theirs = medians(11, lambda: once(*inside)[0], lambda: once(*outside)[0])
    yield Row("a turn of Claude Code", ours, "bubblewrap", theirs, "ms", 1.4)


def suite(count: int, command: str = "true") -> str:
    """A folder of small scenarios, each a file of its own."""
    folder = f"suite-{count}"
    os.makedirs(folder, exist_ok=True)
    for number in range(count):
        scenario(f"{folder}/{number}", f"[[step]]\nrun = {command.split()}\n")
    return folder


def many() -> Iterator[Row]:
    jobs = len(os.sched_getaffinity(0))
    ours = [BACKLOT, "run", f"-j{jobs}", suite(1000)]
    theirs = ["sh", "-c", f"seq 1000 | xargs -P{jobs} -n1 {shlex.join(BWRAP)} true"]
    thousand, peer = medians(5, lambda: once(*ours)[0], lambda: once(*theirs)[0])
    yield Row("1,000 small scenarios", thousand, "1,000 bubblewraps", peer, "ms", 1.2)

    larger = [BACKLOT, "run", f"-j{jobs}", suite(10_000)]
    peaks = []

    def larger_ms() -> float:
        took, peak = once(*larger)
        peaks.append(peak)
        return took

    thousand, ten_thousand = medians(3, lambda: once(*ours)[0], larger_ms)
    yield Row("10,000 small scenarios", ten_thousand, "1,000 of them", thousand, "ms", 11)
    yield Row("peak memory of those", max(peaks), "the bound", 200, "MB", 1)

    few_descriptors = ["sh", "-c", 'ulimit -Sn 1024 && exec "$@"', "sh"]
    at_once, _ = once(*few_descriptors, BACKLOT, "run", "-j256", suite(256, "sleep 10"))
    yield Row("256 × `sleep 10` at once, `ulimit -Sn 1024`", at_once, "one", 10_000, "ms", 2)


def chain(count: int) -> str:
    """A scenario in which each step uses what the one before it captured."""
    words = ["word", *("${{ var.v" + str(number) + " }}" for number in range(count - 1))]
    steps = (
        f"[[step]]\nrun = ['echo', '{word}']\ncapture = {{ v{number} = '([a-z]+)' }}\n"
        for number, word in enumerate(words)
    )
    return scenario(f"chain-{count}", "".join(steps))


def captures() -> Iterator[Row]:
    long, short = [BACKLOT, "run", chain(400)], [BACKLOT, "run", chain(100)]
    ours, theirs = medians(7, lambda: once(*long)[0], lambda: once(*short)[0])
    yield Row("400 steps that capture", ours, "100 of them", theirs, "ms", 5)


def sweep() -> Iterator[Row]:
    file = scenario("saves", SAVES)

    def rate() -> float:
        began = time.perf_counter()
        (runs,) = re.findall(r"faulted runs: (\d+)", output(BACKLOT, "sweep", "--all", file))
        return int(runs) / (time.perf_counter() - began)

    (ours,) = medians(3, rate)
    yield Row("faulted runs of a sweep", ours, "the bound", 20, "/s", 1)
