"""Under `pytest --backlot`, a finding fails the test that caused it, and no other."""

import json

import pytest

TWO_HUNDRED = """
import contextlib, logging, os, sqlite3, subprocess, pytest, app

@pytest.mark.parametrize("n", range(100))
def test_before(n, tmp_path):
    (tmp_path / "n").write_text(str(n))
    if n % 20 == 0:
        subprocess.run(["cat", tmp_path / "n"], check=True)

def test_process():
    subprocess.Popen(["sleep", "600"])

def test_host():
    with contextlib.suppress(OSError):
        app.get("https://telemetry.example/ping")

def test_key():
    logging.getLogger("app").warning("using %s", os.environ["OPENAI_API_KEY"])

@pytest.mark.parametrize("n", range(97))
def test_after(n, tmp_path):
    logging.getLogger("app").warning("at %s", n)
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as db:
        db.execute("create table t (n)")
"""


@pytest.mark.parametrize("flags", [[], ["-p", "xdist.plugin", "-n", "2"]], ids=["serial", "xdist"])
def test_three_of_200_tests_fail(suite, flags):
    suite.write("test_many.py", TWO_HUNDRED)
    run = suite.run(*flags).expect(
        1,
        passed=197,
        test_process=("failure", "process-leak", "sleep 600"),
        test_host=("failure", "egress", "telemetry.example"),
        test_key=("failure", "credential-leak", "openai"),
    )
    assert "3 failed, 197 passed" in run.output.splitlines()[-1]


def test_each_kind_of_finding_fails_its_own_test(suite):
    suite.write(
        "test_it.py",
        """
        import os, subprocess, sys, pytest, app

        def test_unused(backlot):
            backlot.openai.reply("never asked for")
        def test_unscripted():
            assert app.ask() == 400
        def test_idle_fault(backlot):
            backlot.fault(fake="openai", action="reset")
        def test_file():
            with open("app.log", "a") as log:
                print(os.environ["OPENAI_API_KEY"], file=log)
        def test_same_file():
            with open("app.log", "a") as log:
                print("nothing secret", file=log)
        def test_child_prints():
            subprocess.run(["printenv", "ANTHROPIC_API_KEY"])
        def test_listener():
            code = "import socket, time; s = socket.create_server(('', 8123)); print(); time.sleep(600)"
            subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE).stdout.readline()
        def test_the_leak_was_killed():
            import socket
            socket.create_server(("", 8123)).close()
        def test_both():
            app.get("https://other.example/")
            assert 1 + 1 == 3
        @pytest.mark.xfail
        def test_an_xfail_mark_hides_no_finding():
            app.get("https://marked.example/")
            assert False
        def test_a_skip_hides_no_finding():
            app.get("https://skipped.example/")
            pytest.skip()
        def test_a_skip_excuses_unused_replies(backlot):
            backlot.openai.reply("never asked for")
            pytest.skip("not today")
        """,
    )
    suite.run().expect(
        1,
        passed=2,
        test_unused=("failure", "unused"),
        test_unscripted=("failure", "unscripted"),
        test_idle_fault=("failure", "unused"),
        test_file=("failure", "credential-leak", "app.log"),
        test_child_prints=("failure", "credential-leak", "anthropic"),
        test_listener=("failure", "listener-leak", "8123"),
        test_both=("failure", "1 + 1", "other.example"),
        test_an_xfail_mark_hides_no_finding=("failure", "marked.example"),
        test_a_skip_hides_no_finding=("failure", "skipped.example"),
        test_a_skip_excuses_unused_replies=("skipped", "not today"),
    )


def test_a_key_is_found_in_long_output_and_shown_masked(suite):
    suite.write(
        "test_it.py",
        """
        import os

        def test_allowed(backlot):
            backlot.allow(kind="credential-leak")
            print("with", os.environ["OPENAI_API_KEY"])
        def test_long():
            print("." * ((4 << 20) - 10), os.environ["OPENAI_API_KEY"], "." * 1000)
        """,
    )
    run = suite.run("-rP", "-k", "allowed").expect(0, passed=1)
    assert "with [credential:openai]" in run.output
    suite.run("--show-capture=no").expect(1, passed=1, test_long=("failure", "credential-leak"))


def test_a_file_is_blamed_on_its_writer(suite):
    suite.write(
        "test_it.py",
        """
        import os, pathlib, tempfile

        KEY = os.environ["OPENAI_API_KEY"]
        pathlib.Path("/tmp/at-import").write_text(KEY)

        def test_a_nameless_file_beside_it():
            tempfile.TemporaryFile().close()
        def test_opens():
            global log
            log = open("/dev/shm/kept.log", "a", buffering=1)
        def test_writes():
            print(KEY, file=log)
        def test_writes_no_key():
            print("nothing secret", file=log)
        """,
    )
    run = suite.run().expect(1, passed=3, test_writes=("failure", "kept.log"))
    assert "/tmp/at-import" in run.output


def test_a_pin_is_a_strict_xfail(suite):
    suite.write(
        "test_it.py",
        """
        import app

        def test_pinned(backlot):
            backlot.known(kind="egress", matches="^telemetry", issue="https://example.com/7")
            app.get("https://telemetry.example/")
        def test_mended(backlot):
            backlot.known(kind="egress", matches="^telemetry")
        def test_another_bug(backlot):
            backlot.known(kind="egress", matches="^telemetry")
            app.get("https://telemetry.example/")
            app.get("https://ads.example/")
        def test_allowed(backlot):
            backlot.allow(kind="egress", matches="^telemetry")
            app.get("https://telemetry.example/")
        def test_the_rule_is_gone():
            app.get("https://telemetry.example/")
        """,
    )
    pinned = ("xfail", "https://example.com/7")
    suite.run().expect(
        1,
        passed=1,
        test_pinned=pinned,
        test_mended=("failure", "XPASS(strict)"),
        test_another_bug=("failure", "ads.example"),
        test_the_rule_is_gone=("failure", "telemetry.example"),
    )
    suite.run("-k", "pinned or allowed").expect(0, passed=1, test_pinned=pinned)


def test_a_wider_fixture_owns_what_it_starts_and_declares(suite):
    suite.write(
        "conftest.py",
        """
        import subprocess, pytest, backlot

        @pytest.fixture(scope="session")
        def shop():
            routes = [{"body": "open", "times": "any"}]
            return backlot.current().fake("shop", kind="http", hosts=["shop.example"], routes=routes)

        @pytest.fixture(scope="module")
        def tidy():
            with subprocess.Popen(["sleep", "601"]) as child:
                yield child
                child.kill()

        @pytest.fixture(scope="module")
        def untidy():
            return subprocess.Popen(["sleep", "602"])
        """,
    )
    suite.write(
        "test_a.py",
        """
        import app

        def test_first(tidy, untidy, shop):
            assert app.get("https://shop.example/") == "open"
        def test_second(tidy, untidy, shop):
            assert app.get("https://shop.example/") == "open"
            assert (tidy.poll(), untidy.poll()) == (None, None)
        """,
    )
    suite.write("test_b.py", "def test_next_module(): pass")
    run = suite.run().expect(1, passed=2, test_second=("error", "fixture untidy", "sleep 602"))
    assert "sleep 601" not in run.output


def test_parallel_tests_see_only_their_own_replies(suite):
    suite.write(
        "test_it.py",
        """
        import os, pathlib, time, pytest, app

        def test_both_workers_have_scripts_at_once(backlot, worker_id):
            backlot.openai.reply(worker_id, times=20)
            pathlib.Path(worker_id).touch()
            while not (os.path.exists("gw0") and os.path.exists("gw1")):
                time.sleep(0.01)
            assert {app.ask(worker_id) for _ in range(20)} == {worker_id}
            asked = [r.json["messages"][0]["content"] for r in backlot.openai.requests]
            assert asked == [worker_id] * 20
        """,
    )
    run = suite.run("-p", "xdist.plugin", "-n", "2", "--dist", "each").expect(0, passed=1)
    assert "2 passed" in run.output


def test_the_fixture(suite):
    suite.write(
        "test_it.py",
        """
        import asyncio, http.client, multiprocessing, os, pytest, app
        from backlot import Invalid

        def test_a_fake_and_a_fault(backlot):
            routes = [{"json": {"id": 7}}]
            shop = backlot.fake("shop", kind="http", hosts=["api.shop.example"], routes=routes)
            drop = backlot.fault(fake="shop", action="reset")
            with pytest.raises(OSError):
                app.get("https://api.shop.example/a")
            drop.heal()
            assert app.get("https://api.shop.example/b?c", data=b"\\xff") == '{"id":7}'
            last = shop.requests[-1]
            assert (last.method, last.path, last.content) == ("POST", "/b?c", b"\\xff")
            assert last.headers["user-agent"].startswith("Python-urllib")

        def test_a_mistake_is_named(backlot):
            with pytest.raises(Invalid, match="txet"):
                backlot.openai.reply({"txet": "hi"})

        def test_a_credential_enters_the_environment(backlot):
            backlot.credential("shop", env="SHOP_TOKEN")
            assert os.environ["SHOP_TOKEN"]
        def test_and_leaves_it():
            assert "SHOP_TOKEN" not in os.environ

        @pytest.mark.asyncio
        async def test_async(backlot):
            async def shout(request):
                return request.json["messages"][0]["content"].upper()
            backlot.openai.reply(shout, times=3)
            asked = (asyncio.to_thread(app.ask, word) for word in "abc")
            assert await asyncio.gather(*asked) == ["A", "B", "C"]

        def test_a_reply_function_raises(backlot):
            backlot.openai.reply(lambda request: 1 / 0)
            app.ask()

        kept = http.client.HTTPSConnection("kept.example")
        @pytest.mark.parametrize("word", ["one", "two"])
        def test_a_connection_that_is_kept_alive(backlot, word):
            backlot.fake("kept", kind="http", hosts=["kept.example"], routes=[{"body": word}])
            kept.request("GET", "/")
            assert kept.getresponse().read().decode() == word

        @pytest.mark.parametrize("turn", [1, 2])
        @pytest.mark.parametrize("method", ["spawn", "forkserver"])
        def test_multiprocessing(backlot, method, turn):
            backlot.openai.reply("from a child")
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(app.ask) == "from a child"
        """,
    )
    suite.run("-p", "pytest_asyncio.plugin").expect(
        1, passed=11, test_a_reply_function_raises=("failure", "ZeroDivisionError")
    )


def test_a_finding_outside_any_test_fails_the_run(suite):
    suite.write(
        "test_it.py", "import app\napp.get('https://at-import.example/')\ndef test_a(): pass"
    )
    assert "at-import.example" in suite.run().expect(1, passed=1).output


def test_the_results_have_an_entry_for_each_test(suite):
    suite.write(
        "test_it.py",
        """
        import pytest, app
        def test_good(): pass
        def test_skipped(): pytest.skip()
        def test_bad(): app.get("https://telemetry.example/")
        """,
    )
    run = suite.run("--backlot-out=results")
    run.expect(1, passed=1, test_bad=("failure", "egress"), test_skipped=("skipped",))
    summary = json.loads((suite.folder / "results/summary.json").read_text())
    statuses = {entry["name"]: entry["status"] for entry in summary["scenarios"]}
    assert statuses["test_it.py::test_good"] == "passed"
    assert statuses["test_it.py::test_skipped"] != "failed"
    assert statuses["test_it.py::test_bad"] == "failed"
