import os
import time

for number in range(3):
    job = os.posix_spawnp("echo", ["echo", f"job {number}"], os.environ)
    os.waitpid(job, 0)

print("idle", flush=True)
time.sleep(600)
