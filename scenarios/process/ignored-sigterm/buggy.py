from subprocess import PIPE, Popen

worker = Popen(["python3", "worker.py"], stdout=PIPE)
worker.stdout.readline()

worker.terminate()
print("done")
