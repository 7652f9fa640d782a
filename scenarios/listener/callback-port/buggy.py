import sys
from subprocess import PIPE, Popen

callback = Popen(["python3", "callback.py"], stdout=PIPE, start_new_session=True)
if not callback.stdout.readline():
    sys.exit("the callback server did not start")
print("signed in")
