import signal
import time
from subprocess import Popen

stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))

child = Popen(["sleep", "600"])
try:
    print("running", flush=True)
    while child.poll() is None and not stopping:
        time.sleep(0.1)
finally:
    child.terminate()
    child.wait()
