from urllib.error import HTTPError

from session import Session

session = Session()
for _turn in range(2):
    try:
        print(session.call("recall"))
    except HTTPError as error:
        if error.code != 404:
            raise
        session = Session()
        print(session.call("recall"))
