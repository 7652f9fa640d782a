"""Sends its stdin through a tunnel, and prints what comes back."""

import http.client
import socket
import sys

connection = http.client.HTTPConnection("proxy.test", 3128)
connection.set_tunnel(sys.argv[1], 7)
try:
    connection.connect()
    connection.sock.sendall(sys.stdin.buffer.read())
    connection.sock.shutdown(socket.SHUT_WR)
    while data := connection.sock.recv(999):
        print(data.decode().replace(" HTTP/1.1\r\n", " "), end="")
except OSError as error:
    print("", error)
