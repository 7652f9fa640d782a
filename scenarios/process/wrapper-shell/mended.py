import os
import signal
from subprocess import PIPE, Popen

shell = Popen(
    "python3 server.py; echo stopped",
    shell=True,
    stdin=PIPE,
    stdout=PIPE,
    start_new_session=True,
)
shell.stdout.readline()

os.killpg(shell.pid, signal.SIGTERM)
shell.communicate()
print("done")
