"""The helper processes that `multiprocessing` starts once and keeps until Python exits."""

import sys

#: The tracker has to stay, since it removes all semaphores and shared memory when it ends.
RESOURCE_TRACKER = {
    "kind": "process-leak",
    "matches": r" -c .?from (multiprocessing|[\w.]*loky\.backend)\.resource_tracker import main;",
    "reason": "Python keeps one resource tracker until it exits",
}


def stop_fork_server() -> None:
    """Python starts another on need.

    A rule would not do here: the server's children have its command line, so their leaks would be
    allowed too, and they would belong to the scope that started the server.
    """
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    # While a child lives the server cannot end, and the child is a true leak.
    if server is not None and not sys.modules["multiprocessing"].active_children():
        server._stop()
