"""What files cost: the storage layer, and the credential scan."""

import json
import os
import re
import subprocess
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import BACKLOT, TOOLS, Row, medians, once, output, scenario

# Each prints the milliseconds of its timed part.
SQLITE = """
import sqlite3, time
db = sqlite3.connect("bench.db", isolation_level=None)
db.execute("create table if not exists notes (text)")
began = time.perf_counter()
for number in range(1000):
    db.execute("insert into notes values (?)", (number,))
print(1000 * (time.perf_counter() - began))
"""
GIT = """
import os, pathlib, subprocess, tempfile, time
os.chdir(tempfile.mkdtemp(dir="."))
subprocess.run(["git", "init", "-q"], check=True)
for number in range(1000):
    pathlib.Path(str(number)).write_text(f"{number}\\n" * 100)
began = time.perf_counter()
subprocess.run(["git", "add", "."], check=True)
print(1000 * (time.perf_counter() - began))
"""
LAYER_ON = """
fault.idle = { file = "/workspace/never", action = "errno", op = "write", errno = "EIO" }
allow = [{ kind = "unused" }]
"""
FILL = "head -c 750000000 /dev/urandom | base64 -w 99 | head -c 1000000000 >data"
# The run passes only if the key at the very end is found.
SCAN = f"""
timeout = "5m"
credential.key.env = "KEY"
step = [{{ run = "{FILL}; echo $KEY >>data" }}]
known = [{{ kind = "credential-leak", check = "file" }}]
"""


def own_ms(*command: str) -> float:
    return float(output(*command))


def storage() -> Iterator[Row]:
    Path("layer.toml").write_text(LAYER_ON)
    Path("bindfs").mkdir()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as backing:
        output("bindfs", "--no-allow-other", backing, "bindfs")
        try:
            for work, program in (("1,000 SQLite inserts", SQLITE), ("`git add` of 1,000", GIT)):
                python = ["/usr/bin/python3", "-c", program]
                ours, theirs = medians(
                    15,
                    partial(own_ms, BACKLOT, "exec", "--use=layer.toml", "--", *python),
                    partial(own_ms, "env", "--chdir=bindfs", *python),
                )
                yield Row(f"{work} through the storage layer", ours, "bindfs", theirs, "ms", 1)
        finally:
            output("fusermount", "-u", "bindfs")


def scan() -> Iterator[Row]:
    file = scenario("scan", SCAN)

    def scan_ms() -> float:
        output(BACKLOT, "run", "--out=scanned", file)
        journal = next(Path("scanned").rglob("journal.jsonl")).read_text().splitlines()
        at_us = {entry["event"]: int(entry["at_us"]) for entry in map(json.loads, journal)}
        return (at_us["step-finished"] - at_us["step-exited"]) / 1000

    # The forms that the scan looks for: plain, hex in both cases, base64 at each alignment.
    key = b64encode(os.urandom(30))
    forms = [key, key.hex().encode(), key.hex().upper().encode()]
    forms += [b64encode(b" " * shift + key)[4:-4] for shift in range(3)]
    patterns = [f"--regexp={re.escape(form.decode())}" for form in forms]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        subprocess.run(f"{FILL}; echo {key.decode()} >>data", shell=True, check=True, cwd=folder)
        ripgrep = [f"{TOOLS}/ripgrep/bin/rg", "--count", *patterns, f"{folder}/data"]
        ours, theirs = medians(5, scan_ms, lambda: once(*ripgrep)[0])
    yield Row("credential scan of 1 GB", ours, "ripgrep", theirs, "ms", 2)
