"""Two workers share one token file, and each has an Authlib session that refreshes on demand."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

from authlib.integrations.requests_client import OAuth2Session

STORE = Path("token.json")


def save(token, **_):
    STORE.write_text(json.dumps(token))


def load_session():
    return OAuth2Session(
        "app",
        token=json.loads(STORE.read_text()),
        token_endpoint="https://login.example.com/token",
        update_token=save,
    )


def run_two(prepare):
    """Both are prepared before either goes on, as when they start at the same moment."""
    together = Barrier(2)

    def work(_):
        session = prepare()
        together.wait()
        return session.get("https://api.example.com/me").json().get("name")

    with ThreadPoolExecutor(2) as pool:
        print(*pool.map(work, range(2)))
