"""A timer keeps this server alive after its stdin has ended."""

import time

print("ready", flush=True)
while True:
    time.sleep(60)
