import os
import signal
from subprocess import PIPE, Popen

tool = Popen(["python3", "tool.py"], stdout=PIPE, start_new_session=True)
tool.stdout.readline()

os.killpg(tool.pid, signal.SIGKILL)
tool.wait()
print("done")
