"""Drives the real Hermes Agent from outside. It needs `hermes` on `PATH`, and no flag."""

import base64
import re

import backlot

SIGNATURE = base64.b64encode(b"signed once").decode()


def signatures(request):
    parts = [part for content in request.json["contents"] for part in content["parts"]]
    return [part["thoughtSignature"] for part in parts if "functionCall" in part]


def test_a_new_process_resumes_with_the_signature_intact():
    files = {"notes.txt": "Buy teapots."}
    with backlot.Sandbox(use=["preset:hermes-gemini"], files=files, timeout="5m") as box:
        box.gemini.reply({"shell": "cat notes.txt", "signature": SIGNATURE}, "First answer.")
        first = box.run(["hermes", "chat", "-Q", "-q", "First question"])
        session = re.search(r"session_id: (\S+)", first.stdout + first.stderr)[1]

        box.gemini.reply("Second answer.")
        second = box.run(["hermes", "chat", "-Q", "--resume", session, "-q", "Second question"])
        assert "Second answer." in second.stdout

        _, before, resumed = box.gemini.requests
        assert signatures(before) == signatures(resumed) == [SIGNATURE]
        assert "Buy teapots." in resumed.body

        query = "select session_id, role, content from messages where content != '' order by id"
        rows = box.sql("~/.hermes/state.db", query)
        assert {row[0] for row in rows} == {session}
        assert [row[1] for row in rows] == ["user", "tool", "assistant", "user", "assistant"]
        assert rows[-1][2] == "Second answer."
