from subprocess import PIPE, Popen

shell = Popen("python3 server.py; echo stopped", shell=True, stdin=PIPE, stdout=PIPE)
shell.stdout.readline()

shell.stdin.close()
shell.terminate()
shell.wait()
print("done")
