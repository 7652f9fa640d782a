import sys

import chat

for _attempt in range(3):
    chunks = list(chat.choices("What now?"))
    if any(choice.get("finish_reason") for choice in chunks):
        print(chat.text(chunks))
        break
else:
    sys.exit("the stream kept ending early")
