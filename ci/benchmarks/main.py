"""Runs the benchmarks named on the command line, or all. `ci/bench` sets this up."""

import contextlib
import sys
import tempfile

import client
import clock
import files
import network
import review
import sandbox

BENCHMARKS = {
    "boot": sandbox.boot,
    "vertex": sandbox.vertex,
    "first-request": network.first_request,
    "many": sandbox.many,
    "execs": sandbox.execs,
    "agent": sandbox.agent,
    "captures": sandbox.captures,
    "requests": network.requests,
    "storage": files.storage,
    "scan": files.scan,
    "review": review.turn,
    "sweep": sandbox.sweep,
    "scopes": client.scopes,
    "sandboxes": client.sandboxes,
    "clock": clock.clock,
}


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"no benchmark is called {unknown[0]}; there are {', '.join(BENCHMARKS)}")
    print("| Work | backlot | Peer | The peer's | Cost, as a multiple | Goal |")
    print("|---|--:|---|--:|--:|---|")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for row in BENCHMARKS[name]():
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
