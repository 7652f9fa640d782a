from urllib.error import HTTPError

from session import Session

session = Session()
for _turn in range(2):
    try:
        print(session.call("recall"))
    except HTTPError as error:
        # The bug: a 404 means that the session is gone, and yet it is kept.
        print(f"no memory for this turn: {error}")
