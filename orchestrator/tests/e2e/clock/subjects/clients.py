"""`clients.py NAME` runs one check of the clock through the protocol."""

import json
import os
import subprocess
import sys
import time

from checks import ASK, answer, connect, kinds, serve

FILES = {"checks.py": {"from": os.path.abspath("checks.py")}}


def boot():
    call = serve()
    scenario = {"files": FILES, "clock": {"skip": True, "limit": "30m"}}
    box = call("sandbox.boot", scenario=scenario)["scope"]
    return call, box, lambda **keys: call("step", scope=box, step=keys)


def time_waits_for_a_client_outside():
    call, box, step = boot()

    def think(_):
        # Long enough for many jumps, and for a hang to be declared.
        time.sleep(0.5)
        return {"result": "thought"}

    step(name="sleeper", start=["sleep", "1000"])
    think(None)
    call.compute = think
    call("fake.reply", scope=box, fake="openai", replies=[{"callback": 1}])
    assert step(run=ASK)["stdout"] == "thought"
    assert step(wait="sleeper", elapsed={"min": "15m", "max": "1000s"})["findings"] == []
    assert call("scope.close", scope=box)["status"] == "passed"


def running_out_fails_only_the_step():
    call, box, step = boot()
    step(name="cat", start=["cat"])
    (hang,) = step(run="mkfifo never; cat never")["findings"]
    assert "the step hangs" in hang["message"], hang
    step(name="endless", start="while sleep 70; do :; done")
    (limit,) = step(wait="endless")["findings"]
    assert "limit of 30m" in limit["message"], limit
    assert step(run="sleep 1500")["exit"] == 0
    assert step(stop="cat")["signal"] == "SIGTERM"
    verdict = call("scope.close", scope=box)
    assert kinds(verdict) == ["timeout", "timeout"], verdict


def suite():
    call, root = connect()
    for name in ("first", "second"):
        scope = call("scope.open", outer=root, name=name, join=True)["scope"]
        time.sleep(3000)
        assert call("scope.close", scope=scope)["status"] == "passed"

    def think(_):
        time.sleep(600)
        return {"result": "thought"}

    scope = call("scope.open", outer=root, name="computes", join=True)["scope"]
    call.compute = think
    call("fake.reply", scope=scope, fake="openai", replies=[{"callback": 1}, "fixed"])
    assert call("step", scope=scope, step={"run": ASK, "elapsed": {"min": "10m"}})["findings"] == []
    assert answer() == "fixed"
    assert kinds(call("step", scope=scope, step={"run": "sleep 9000"})) == ["timeout"]
    call("scope.close", scope=scope, failed=True)

    call("scope.open", outer=root, name="oversleeps", join=True)
    print("reached the end", flush=True)
    time.sleep(9000)


def each_test_inside_has_its_own_limit():
    out = os.path.expanduser("~/results")
    flags = ["--control", "--skip-time", "--settings", '{"fake":{"openai":{}}}', "--out", out]
    command = [os.environ["BACKLOT"], "exec", *flags, "--", sys.executable, "clients.py", "suite"]
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
    )
    assert (done.returncode, done.stdout) == (1, "reached the end\n"), done.stderr
    assert "limit of 1h, in `oversleeps`" in done.stderr, done.stderr
    with open(f"{out}/summary.json") as summary:
        statuses = {it["name"]: it["status"] for it in json.load(summary)["scenarios"]}
    assert (statuses["second"], statuses["oversleeps"]) == ("passed", "failed"), statuses


def time_waits_for_the_reader_of_exec():
    command = [os.environ["BACKLOT"], "exec", "--skip-time", "--", "head", "-c", "1M", "/dev/zero"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as running:
        running.stdout.peek()
        # Longer than it takes for a hang to be declared.
        time.sleep(1)
        assert len(running.stdout.read()) == 1 << 20
    assert running.returncode == 0


globals()[sys.argv[1]]()
