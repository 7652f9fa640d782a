import chat

# The bug: nothing limits how long a read may take.
print(chat.text(chat.choices("How did it go?")))
