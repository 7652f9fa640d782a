"""Sweeping one test."""

TESTS = """
import app

def shop(backlot):
    return backlot.fake("shop", kind="http", hosts=["shop.example"], routes=[{"body": "teapot"}])

def test_wrong(backlot):
    shop(backlot)
    assert app.get("http://shop.example/") == "teapot"

def test_counted(backlot):
    backlot.openai.reply("42")
    assert "42" in (app.ask(), app.ask() if backlot.openai.requests[0].status != 200 else "")
    assert len(backlot.openai.requests) == 1
"""


def test_a_failed_assertion_is_a_defect_and_an_exception_is_not(suite):
    suite.write("test_it.py", TESTS)
    test = "test_it.py::test_wrong"
    run = suite.run("--backlot-sweep-options=--fault error,refuse", "--backlot-out=out", test)
    assert run.code == 1, run.output
    assert "(1 failed loudly, 1 showed a defect)" in run.output, run.output
    assert "wrong result after error at shop.example request #1" in run.output
    again = suite.run("--backlot-faults=out/1-silent-after-error.faults.toml", test)
    again.expect(1, passed=0, test_wrong=("failure", "500"))


def test_a_count_of_requests_is_not_judged(suite):
    suite.write("test_it.py", TESTS)
    run = suite.run("--backlot-sweep-options=--fault error", "-k", "counted")
    assert (run.code, "1 not judged" in run.output) == (4, True), run.output


def test_it_takes_one_test(suite):
    suite.write("test_it.py", TESTS)
    run = suite.run("--backlot-sweep-options=--fault error --real-time")
    assert (run.code, "2 are selected" in run.output) == (1, True), run.output
