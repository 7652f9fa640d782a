"""Opens a WebSocket. For each further argument it reads a message (`?`), closes, or sends."""

import os
import sys

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

with connect(sys.argv[1], subprotocols=["v1"], open_timeout=None) as socket:
    print(socket.subprotocol)
    try:
        for word in sys.argv[2:]:
            if word == "?":
                print(repr(socket.recv()), flush=True)
            elif word == "close":
                socket.close(4001, "enough")
            else:
                socket.send(b"\xff" if word == "binary" else os.path.expandvars(word))
    except ConnectionClosed:
        print("closed", socket.close_code, socket.close_reason)
