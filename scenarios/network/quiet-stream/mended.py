import sys

import chat

for _attempt in range(5):
    try:
        print(chat.text(chat.choices("How did it go?", timeout=0.5)))
        break
    except OSError as error:
        print(f"trying again: {error}", file=sys.stderr)
else:
    sys.exit("the stream stayed quiet")
