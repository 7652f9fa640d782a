import os
import signal
from subprocess import PIPE, Popen


def parent_of(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return int(stat.read().rpartition(")")[2].split()[1])
    except OSError:
        return None


def tree(root):
    yield root
    for name in os.listdir("/proc"):
        if name.isdigit() and parent_of(name) == root:
            yield from tree(int(name))


tool = Popen(["python3", "tool.py"], stdout=PIPE, start_new_session=True)
tool.stdout.readline()

for pid in list(tree(tool.pid)):
    os.kill(pid, signal.SIGKILL)
tool.communicate()
print("done")
