"""The notes API's client: stores each argument, then prints all notes."""

import os
import sys
from urllib.request import Request, urlopen


def call(body=None):
    headers = {"authorization": f"Bearer {os.environ['NOTES_TOKEN']}"}
    return urlopen(Request("https://notes.example.com/notes", body, headers)).read().decode()


try:
    for note in sys.argv[1:]:
        call(note.encode())
    print(call())
except OSError as error:
    sys.exit(f"the notes service failed: {error}")
