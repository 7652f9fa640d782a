from threading import Lock

from worker import load_session, run_two

refreshing = Lock()


def fresh_session():
    # The file is read under the lock, so the second worker finds the first one's new token.
    with refreshing:
        session = load_session()
        session.ensure_active_token()
        return session


run_two(fresh_session)
