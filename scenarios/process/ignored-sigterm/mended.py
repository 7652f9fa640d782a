from subprocess import PIPE, Popen, TimeoutExpired

worker = Popen(["python3", "worker.py"], stdout=PIPE)
worker.stdout.readline()

worker.terminate()
try:
    worker.wait(timeout=0.1)
except TimeoutExpired:
    worker.kill()
    worker.wait()
print("done")
