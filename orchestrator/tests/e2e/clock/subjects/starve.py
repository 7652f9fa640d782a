"""Usage: starve.py COMMAND...

Runs backlot on one busy processor, of which its sandboxes' threads get little. Whatever they do
then lasts long enough for many attempts to jump.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
backlot = subprocess.Popen(sys.argv[1:])
while backlot.poll() is None:
    with contextlib.suppress(OSError):
        tasks = Path(f"/proc/{backlot.pid}/task").iterdir()
        names = {int(task.name): (task / "comm").read_text() for task in tasks}
        # Only after the boots, since a sandbox's processes would inherit the priority.
        if list(names.values()).count("timekeeper\n") == 4:
            for thread in (thread for thread, name in names.items() if name.startswith("sandbox-")):
                os.setpriority(os.PRIO_PROCESS, thread, 15)
sys.exit(backlot.returncode)
