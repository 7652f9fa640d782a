"""A suite behaves under `pytest --backlot` as it does without."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from conftest import PYTEST

THREE = """
import app

def test_a(backlot):
    backlot.openai.reply("a")
    assert app.ask() == "a"
def test_b():
    app.get("https://telemetry.example/")
def test_c():
    open("junk", "w").close()
    secret_number = 6 * 7
    assert secret_number == 41
"""
B, C = ("failure", "egress"), ("failure", "assert 42 == 41")
INSIDE = "import socket\ndef test_inside(backlot): assert socket.gethostbyname('api.openai.com')"


def test_choosing_tests(suite):
    suite.write("test_it.py", THREE)
    suite.run("-k", "test_a").expect(0, passed=1)
    suite.run("-x").expect(1, passed=1, test_b=B)
    suite.run("--lf").expect(1, passed=0, test_b=B)
    suite.run("-k", "nothing").expect(pytest.ExitCode.NO_TESTS_COLLECTED, passed=0)


def test_only_reports_come_out_and_paths_are_the_callers(suite):
    suite.write("test_it.py", THREE)
    run = suite.run("--tb=native").expect(1, passed=1, test_b=B, test_c=C)
    assert f'File "{suite.folder}/test_it.py", line 12' in run.output
    names = {path.name for path in suite.folder.iterdir()}
    assert names == {"app.py", "test_it.py", "junit.xml", ".pytest_cache"}


def test_pdb(suite):
    suite.write("test_it.py", THREE)
    run = suite.run("--pdb", "-k", "test_c", stdin="p secret_number + 1000\ncontinue\n")
    assert "(Pdb) 1042" in run.expect(1, passed=0, test_c=C).output


@pytest.mark.parametrize("flags", [[], ["-p", "xdist.plugin", "-n", "2"]], ids=["serial", "xdist"])
def test_coverage_of_an_editable_install(suite, flags):
    tools = Path(pytest.__file__).parents[4]
    make_venv = Path(__file__).with_name("make-venv")
    assert os.spawnl(os.P_WAIT, make_venv, make_venv, suite.folder / ".venv", tools) == 0
    (site,) = suite.folder.glob(".venv/lib/*/site-packages")
    (site / "shop.pth").write_text(str(suite.folder / "src"))
    suite.write("src/shop.py", "def used():\n    return 1\ndef unused():\n    return 2\n")
    suite.write("tests/test_shop.py", "import shop\ndef test_used(): assert shop.used()")
    reports = ["--cov-report=term", "--cov-report=xml", "--cov-report=html"]
    command = [".venv/bin/pytest", "--backlot", "-p", "pytest_cov.plugin"]
    run = suite.run("--cov=src", *reports, *flags, command=command).expect(0, passed=1)
    assert "75%" in run.output
    assert 'line-rate="0.75"' in (suite.folder / "coverage.xml").read_text()
    assert (suite.folder / "htmlcov/index.html").exists() and (suite.folder / ".coverage").exists()


def test_a_rerun_happens_and_excuses_no_finding(suite):
    suite.write(
        "test_it.py",
        """
        import app
        tries = []

        def test_flaky(backlot):
            backlot.openai.reply(str(len(tries)))
            tries.append(app.ask())
            assert tries == ["0", "1"]
        def test_strays_once():
            tries.append(None)
            if len(tries) == 1:
                app.get("https://telemetry.example/")
        """,
    )
    flags = ["-p", "pytest_rerunfailures", "--reruns=1", "-k"]
    assert "1 rerun" in suite.run(*flags, "flaky").expect(0, passed=1).output
    assert "telemetry.example" in suite.run(*flags, "strays").expect(1, passed=1).output


def test_ways_to_start(suite):
    suite.write("pyproject.toml", "[tool.pytest.ini_options]\nbacklot = true")
    suite.write("tests/test_it.py", INSIDE)
    suite.run(command=[sys.executable, "-m", "pytest"]).expect(0, passed=1)
    suite.run(command=[PYTEST], cwd="tests").expect(0, passed=1)
    outside = suite.run("--no-backlot", command=[PYTEST])
    outside.expect(1, passed=0, test_inside=("error", "pytest --backlot"))


def test_uv_run(suite):
    suite.write("pyproject.toml", "[project]\nname = 'shop'\nversion = '1'")
    suite.write("test_it.py", INSIDE)
    suite.env["UV_PROJECT_ENVIRONMENT"] = sys.prefix
    uv = [shutil.which("uv"), "run", "--offline", "--no-sync", "pytest", "--backlot"]
    suite.run(command=uv).expect(0, passed=1)


def test_settings(suite):
    suite.write("rules.toml", "[[allow]]\nkind = 'egress'\nmatches = '^telemetry'")
    suite.write(
        "pytest.ini",
        """
        [pytest]
        backlot_fakes = anthropic
        backlot_use = rules.toml
        backlot_env =
            MODE=test
            FORWARDED
        backlot_copy_out = shots/*.txt
        backlot_settings = files."~/.apprc" = "dark"
        """,
    )
    suite.write(
        "test_it.py",
        """
        import os, pathlib, app
        def test_it():
            assert {"ANTHROPIC_API_KEY", "MODE", "FORWARDED"} <= set(os.environ)
            assert not {"OPENAI_API_KEY", "PRIVATE"} & set(os.environ)
            assert (pathlib.Path.home() / ".apprc").read_text() == "dark"
            app.get("https://telemetry.example/")
            os.mkdir("shots")
            pathlib.Path("shots/1.txt").write_text("seen")
        """,
    )
    suite.env |= {"FORWARDED": "made-up-value", "PRIVATE": "made-up-too"}
    suite.run().expect(0, passed=1)
    assert (suite.folder / "shots/1.txt").read_text() == "seen"


def test_relative_paths_start_at_the_project(suite):
    suite.write(
        "app {1,2}/pytest.ini",
        """
        [pytest]
        backlot_settings =
            files."data/seed" = "sown"
            sandbox.watch = ["data/**"]
            credential.openai.files = ["data/*.key"]
            service.copier = { start = "cp data/seed up; exec sleep 600", ready = { file = "up" } }
        """,
    )
    suite.write(
        "app {1,2}/test_it.py",
        """
        import os, pathlib, pytest

        def test_files_and_services(backlot):
            assert pathlib.Path("up").exists()
            backlot.step(file="data/s*", content="sown")
            backlot.step(file="data/seed", content="sown")
        def test_a_key_where_it_may_be():
            os.write(os.open("data/a.key", os.O_CREAT | os.O_WRONLY, 0o600), os.environb[b"OPENAI_API_KEY"])
        def test_a_full_disk(backlot):
            backlot.fault(file="data/**", action="full")
            with pytest.raises(OSError, match="No space"):
                pathlib.Path("data/more").write_text("text")
        """,
    )
    suite.run(cwd="app {1,2}").expect(0, passed=3)


@pytest.mark.parametrize(
    "flag, words",
    [
        ("-obacklot_settings=[sandbox", "backlot_settings"),
        ("-obacklot_settings=sandbox.grase='1s'", "grase"),
        ("-obacklot_fakes=opnai", "opnai"),
        ("--junitxml=../elsewhere.xml", "would be lost"),
    ],
)
def test_a_wrong_setting_is_named_and_no_test_runs(suite, flag, words):
    suite.write("test_it.py", INSIDE)
    run = suite.run(flag)
    assert run.code in (2, 4) and words in run.output and not run.outcomes, run.output
