"""Kills backlot at seeded random moments, and looks from outside for what it left.

This process is a subreaper, so whatever backlot started is its descendant until it is gone.
Listeners and mounts can outlive all those processes only in this process's own namespaces.
"""

import ctypes
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

SET_CHILD_SUBREAPER = 36
LISTEN_PORT = 47113

binary, kills = sys.argv[1], int(sys.argv[2])
base = Path.cwd().parent
scratch = base / "results" / "tmp"
scratch.mkdir()


def start():
    # In a run of several, the next sandbox is made ahead.
    command = [binary, "run", "-j1", "--repeat=2", "--keep", "--out", base / "results" / "out"]
    shutil.rmtree(command[-1], ignore_errors=True)
    env = {**os.environ, "TMPDIR": str(scratch)}
    return subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def children():
    return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()


def give_up(*_):
    left = {pid: Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children()}
    for pid in left:
        os.kill(int(pid), signal.SIGKILL)
    sys.exit(f"processes are left: {left}")


def wait_for_orphans():
    signal.alarm(60)
    count = 0
    try:
        while os.wait():
            count += 1
    except ChildProcessError:
        signal.alarm(0)
    return count


def own_mounts():
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    return [line for line in lines if str(base) in line or line.split()[4] == "/tmp"]


def check_host(mounts):
    assert own_mounts() == mounts
    listeners = Path("/proc/net/tcp").read_text()
    assert f":{LISTEN_PORT:04X} 00000000:0000 0A" not in listeners
    assert not list(scratch.iterdir())
    for path in base.rglob("*"):
        if path.is_file() and path.name != "kill.py":
            content = path.read_bytes()
            assert b"blt_" not in content and b"PRIVATE KEY" not in content, path


assert ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1) == 0
signal.signal(signal.SIGALRM, give_up)
mounts = own_mounts()
moments = random.Random(1)
done = with_sandbox = 0
whole = None
while done < kills:
    began = time.monotonic()
    backlot = start()
    try:
        # The length of a run follows the machine's load, so it is measured again now and then.
        measure = whole is None or moments.random() < 0.05
        time.sleep(0 if measure else whole * 1.1 * moments.random() ** moments.choice([1, 1, 3]))
        assert backlot.wait(None if measure else 0) == 0
        whole = time.monotonic() - began
        assert wait_for_orphans() == 0, "a run that ended by itself left a process"
    except subprocess.TimeoutExpired:
        backlot.kill()
        backlot.wait()
        done += 1
        with_sandbox += wait_for_orphans() > 0
    check_host(mounts)

assert with_sandbox > 0
print(f"{done} kills left nothing; {with_sandbox} of them met a sandbox")
