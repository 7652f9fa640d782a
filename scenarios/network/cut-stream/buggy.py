import chat

# The bug: whatever has arrived when the stream ends is taken for the answer.
print(chat.text(chat.choices("What now?")))
