"""Draws $K in one of the ways that a full-screen program does."""

import os
import sys

key = os.environ["K"]
pieces = [key[at : at + 13] for at in range(0, len(key), 13)]
panes = "".join(f"\033[{row + 1};1H{row} | {it:13} | pane {row}" for row, it in enumerate(pieces))
drawings = {
    "panes": panes,
    "erased": f"\033[?1049h{panes}\033[2J\033[?1049l",
    "scrolled": panes + "\n" * 2000,
    "coloured": "".join(f"\033[38;5;{at}m{it}" for at, it in enumerate(key)),
    "leftward": "".join(f"\033[{at + 1}G{it}" for at, it in reversed(list(enumerate(key)))),
    "growing": "".join(f"\r\033[K{key[:end]}" for end in range(len(key) + 1)),
    "patched": f"{key[:9]}????{key[13:]}\033[10G{key[9:13]}",
}
os.write(1, drawings[sys.argv[1]].encode())
