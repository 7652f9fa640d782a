import os
import time

for number in range(3):
    os.posix_spawnp("echo", ["echo", f"job {number}"], os.environ)

print("idle", flush=True)
time.sleep(600)
