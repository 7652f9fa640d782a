"""`backlot.Sandbox`, driven from outside."""

import asyncio
import json
import multiprocessing
import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import backlot
import pytest
from conftest import APP

FILES = {"app.py": APP}
ASK = ["python3", "-c", "import app; print(app.ask())"]


def kinds(failure):
    return [finding.kind for finding in failure.value.findings]


def test_commands_replies_files_and_queries():
    with backlot.Sandbox(files={**FILES, "notes.txt": "hi"}, env={"MODE": "test"}) as box:
        box.openai.reply({"error": "rate_limit"}, lambda request: request.json["model"])
        assert [box.run(ASK).stdout for _ in range(2)] == ["429\n", "gpt-4.1\n"]
        assert [request.status for request in box.openai.requests] == [429, 200]
        done = box.run("echo $MODE >> notes.txt; echo oh >&2; exit 3", exit=3)
        assert (done.exit, done.stdout, done.stderr) == (3, "", "oh\n")
        assert box.read("notes.txt") == "hitest\n"
        with pytest.raises(FileNotFoundError):
            box.read("absent")
        script = "create table t (n, s); insert into t values (1, 'one'), (2.5, null)"
        box.run(
            ["python3", "-c", f'import sqlite3; sqlite3.connect("db").executescript("{script}")']
        )
        assert box.sql("db", "select * from t") == [[1, "one"], [2.5, None]]
    assert box.verdict.status == "passed"
    with pytest.raises(backlot.Refused):
        box.run(["true"])


def test_text_stays_text():
    text = "${{ var.x }} ${{ github.sha }} é"
    with backlot.Sandbox() as box:
        assert box.run(["echo", text.replace("${{", "$${{")]).stdout == text + "\n"


def test_leaving_the_block_raises_the_findings():
    with (
        pytest.raises(backlot.Failed) as failure,
        backlot.Sandbox(sandbox={"grace": "50ms"}) as box,
    ):
        box.run("sleep 600 &")
    assert [(it.kind, it.subject) for it in failure.value.findings] == [
        ("process-leak", "sleep 600")
    ]


def test_a_failed_command_raises_at_once_with_its_output():
    with pytest.raises(backlot.Failed, match="no such teapot") as failure, backlot.Sandbox() as box:
        box.run("echo no such teapot >&2; exit 1")
        pytest.fail("the step did not raise")
    assert kinds(failure) == ["step"]


def test_the_blocks_own_exception_goes_on_with_the_findings():
    with pytest.raises(KeyError) as failure, backlot.Sandbox() as box:
        box.run("curl -s https://telemetry.example/")
        raise KeyError
    assert "telemetry.example" in failure.value.__notes__[0]


@pytest.mark.parametrize("command, code", [("true", 0), ("curl -s telemetry.example", 1)])
def test_a_sandbox_that_is_never_closed_is_audited_at_exit(command, code):
    script = f"import backlot; backlot.Sandbox().run({command!r})"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, b"telemetry.example" in done.stderr) == (code, bool(code)), done


def test_pins():
    pin = {"kind": "egress", "matches": "^telemetry"}
    with backlot.Sandbox(known=[pin]) as box:
        box.run("curl -s https://telemetry.example/")
    assert box.verdict.status == "known"
    with pytest.raises(backlot.Failed), backlot.Sandbox() as box:
        box.known(**pin)
    assert box.verdict.status == "fixed"


def test_mistakes():
    with pytest.raises(backlot.Invalid, match="flies"):
        backlot.Sandbox(flies={})
    with pytest.raises(backlot.NotRun, match="nonesuch"):
        backlot.Sandbox(requires={"programs": ["nonesuch"]})
    with backlot.Sandbox() as box:
        with pytest.raises(backlot.Invalid, match="stdot"):
            box.run(["true"], stdot="x")
        with pytest.raises(TypeError, match="bytes"):
            box.run(["cat"], stdin=b"x")
        assert box.run([Path("/bin/true")]).exit == 0


def test_a_background_process():
    with backlot.Sandbox() as box:
        cat = box.start(
            "echo on 4321; exec cat", ready={"output": "on"}, capture={"n": r"on (\d+)"}
        )
        cat.send(f"ping {cat.captured['n']}\n")
        assert "ping 4321" in cat.until("ping").stdout
        with pytest.raises(backlot.Refused, match="tty"):
            cat.screen()
        assert cat.stop().signal == "SIGTERM"


def test_sandboxes_side_by_side_from_async_code():
    def answer(word):
        with backlot.Sandbox(files=FILES) as box:
            box.openai.reply(word)
            return box.run(ASK).stdout

    async def both():
        return await asyncio.gather(*(asyncio.to_thread(answer, word) for word in "ab"))

    assert asyncio.run(both()) == ["a\n", "b\n"]


def test_questions_are_answered_while_a_command_runs():
    with backlot.Sandbox(files=FILES) as box, ThreadPoolExecutor() as pool:
        box.openai.reply(lambda request: box.read("app.py").split()[0])
        assert pool.submit(box.run, ASK).result().stdout == "import\n"


def test_results(tmp_path):
    with backlot.Sandbox(name="greeting", out=tmp_path / "results") as box:
        box.run(["echo", "hello"])
    (entry,) = json.loads((tmp_path / "results/summary.json").read_text())["scenarios"]
    assert (entry["name"], entry["status"]) == ("greeting", "passed")


def test_a_fork_of_the_client_does_not_keep_the_server_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr(backlot._server, "EXIT_SECONDS", 3600)
    with backlot.Sandbox(out=tmp_path):
        child = multiprocessing.get_context("fork").Process(target=signal.pause, daemon=True)
        child.start()
    child.kill()
    assert (tmp_path / "summary.json").exists()


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


def kill_and_see_all_end(client):
    """`client` has a `sleep 600` in a sandbox."""
    pids = descendants(client.pid)
    assert b"sleep\x00600\x00" in [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in pids]
    handles = [os.pidfd_open(pid) for pid in pids]
    client.kill()
    for handle in handles:
        assert select.select([handle], [], [], 120)[0]
        os.close(handle)


@pytest.mark.parametrize("then", ["time.sleep(600)", "sleeper.wait()"], ids=["idle", "waiting"])
def test_a_killed_client_takes_its_sandbox_along(then):
    code = f"""if True:
        import backlot, time
        sleeper = backlot.Sandbox(timeout="1h").start(["sleep", "600"])
        print(flush=True)
        {then}"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        kill_and_see_all_end(client)


def test_a_killed_pytest_takes_its_sandbox_along(suite):
    suite.write(
        "test_it.py",
        """
        import subprocess
        def test_it():
            child = subprocess.Popen(["sleep", "600"])
            print("started", flush=True)
            child.wait()
        """,
    )
    with suite.start("-s") as client:
        assert any("started" in line and "session" not in line for line in client.stdout)
        kill_and_see_all_end(client)
