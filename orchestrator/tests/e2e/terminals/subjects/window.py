"""Runs `BACKLOT exec` or `review` in a terminal, resizes it, presses Ctrl-C, and closes it."""

import os
import pty
import sys
import termios

PROGRAM = r"""
trap 'stty size' WINCH
trap 'echo interrupted' INT
setsid sleep 600 &
printf '%.20s | pane\n%s | pane\n' "$K" "${K#????????????????????}"
echo ready
while :; do sleep 0.05; done
"""

pid, terminal = pty.fork()
if pid == 0:
    options = ["--out", "out", "--credential", "K"]
    os.execv(sys.argv[1], [*sys.argv[1:], *options, "--", "sh", "-c", PROGRAM])


def wait_for(text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)


wait_for(b"ready")
termios.tcsetwinsize(terminal, (30, 100))
wait_for(b"30 100")
os.write(terminal, b"\x03")
wait_for(b"interrupted")
os.close(terminal)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
