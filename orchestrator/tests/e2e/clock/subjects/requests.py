"""Usage: requests.py COUNT URL|FOLDER

Asks COUNT times, with a timeout that only a wrong jump can make pass. Every tenth answer is
followed by a sleep that it must skip.
"""

import http.client
import os
import signal
import sys
import time
import urllib.parse

TIMEOUT = 20
count, target = int(sys.argv[1]), urllib.parse.urlsplit(sys.argv[2])
kind = http.client.HTTPSConnection if target.scheme == "https" else http.client.HTTPConnection
connection = kind(target.netloc) if target.scheme else None


def ask(number):
    if number % 50 == 0:
        connection.close()
    # The head and the body are two writes, so Nagle's algorithm can hold the second back.
    connection.request("POST", target.path, body=iter([b"x" * (number % 7 * 9000 + 1)]))
    response = connection.getresponse()
    assert response.status == 200 and response.read()


def store(number):
    with open(f"{target.path}/{number % 20}", "w") as file:
        file.write(str(number))
        file.flush()
        os.fsync(file.fileno())


signal.signal(signal.SIGALRM, lambda *_: sys.exit("a false timeout"))
for number in range(count):
    signal.alarm(TIMEOUT)
    (ask if connection else store)(number)
    signal.alarm(0)
    if number % 10 == 0:
        time.sleep(2)
print(count, "answers")
