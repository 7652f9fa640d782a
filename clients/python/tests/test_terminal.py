"""A handle on a program that has a terminal."""

import backlot
import pytest


def test_typing_looking_resizing_and_hanging_up():
    with backlot.Sandbox(env={"PS1": "ready> "}) as box:
        shell = box.start(
            ["bash", "--norc"], tty={"cols": 60, "rows": 10}, ready={"screen": "ready>"}
        )
        shell.send("echo old; clear; stty size", keys=["Enter"])
        shell.until(screen="10 60")
        assert "old" not in shell.screen()
        shell.resize(cols=100, rows=30)
        shell.send("stty size", keys=["Enter"])
        assert "10 60" in shell.until(screen="30 100").screen
        assert shell.hangup().signal == "SIGHUP"


def test_a_program_that_outlives_its_window_fails():
    with pytest.raises(backlot.Failed, match="of SIGHUP"), backlot.Sandbox() as box:
        command = "trap '' HUP; echo up; exec sleep 600"
        box.start(command, tty=True, ready={"screen": "up"}).hangup(within="50ms")
