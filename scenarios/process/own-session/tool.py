from subprocess import Popen

watcher = Popen(["sleep", "600"], start_new_session=True)
print("watching", flush=True)
watcher.wait()
