import time
from subprocess import Popen

child = Popen(["sleep", "600"])
try:
    print("running", flush=True)
    while child.poll() is None:
        time.sleep(0.1)
finally:
    child.terminate()
    child.wait()
