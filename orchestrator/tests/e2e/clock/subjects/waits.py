"""Waits 100 s in each of Python's ways."""

import asyncio
import contextlib
import queue
import select
import signal
import socket
import subprocess
import threading
import time


def on_a_socket():
    ours, _theirs = socket.socketpair()
    ours.settimeout(100)
    ours.recv(1)


def for_an_alarm():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 100)
    signal.pause()


year = time.gmtime().tm_year
for wait in [
    lambda: time.sleep(100),
    lambda: threading.Event().wait(100),
    lambda: queue.Queue().get(timeout=100),
    lambda: select.select([], [], [], 100),
    lambda: asyncio.run(asyncio.wait_for(asyncio.sleep(500), 100)),
    lambda: subprocess.run(["sleep", "500"], capture_output=True, timeout=100, check=False),
    on_a_socket,
    for_an_alarm,
]:
    began = time.time()
    with contextlib.suppress(TimeoutError, queue.Empty, subprocess.TimeoutExpired):
        wait()
    assert 99.99 < time.time() - began < 130, (wait, time.time() - began)
print("began in", year)
