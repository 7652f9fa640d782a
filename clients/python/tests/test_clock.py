"""Skipping time, from pytest and from a `Sandbox`."""

from datetime import timedelta

import backlot


def test_a_suite_skips_its_waits(suite):
    suite.write(
        "test_it.py",
        """
        import time, app

        def test_a_long_wait(backlot):
            backlot.openai.reply({"events": [{"pause": "10m"}, {"text": "at last"}]})
            began = time.monotonic()
            time.sleep(1200)
            assert app.ask() == "at last"
            assert time.monotonic() - began >= 1800

        def test_advance(backlot):
            began = time.time()
            backlot.advance("48h")
            assert time.time() - began >= 48 * 3600
        """,
    )
    suite.run("--backlot-skip-time").expect(0, passed=2)


def test_a_sandbox_advances():
    with backlot.Sandbox(clock={"start": "2039-01-01T00:00:00Z"}) as box:
        box.advance(timedelta(days=2))
        assert box.run(["date", "+%F"]).stdout == "2039-01-03\n"
