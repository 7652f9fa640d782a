"""These tests run the real executable. `ci/test --test e2e python::` sets them up."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

PYTEST = str(Path(sys.executable).with_name("pytest"))
#: Loading every installed plug-in takes longer than most of these suites do.
PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "backlot.pytest_plugin"}
APP = """
import json, os, urllib.error, urllib.request

def get(url, **keys):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, **keys)) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code

def ask(text="Hi"):
    body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": text}]}
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = "https://api.openai.com/v1/chat/completions"
    answer = get(url, data=json.dumps(body).encode(), headers=headers)
    if isinstance(answer, int):
        return answer
    return json.loads(answer)["choices"][0]["message"]["content"]
"""


@dataclass
class Run:
    code: int
    output: str
    #: By test: `passed`, `failure`, `error`, `skipped` or `xfail`, as junit.xml has it.
    outcomes: dict[str, str]
    texts: dict[str, str]

    def expect(self, code, passed, **others):
        """`others` gives each test that did not pass its outcome, and words of its message."""
        unusual = {name: it for name, it in self.outcomes.items() if it != "passed"}
        assert unusual == {name: it[0] for name, it in others.items()}, self.output
        for name, (_, *words) in others.items():
            assert all(word in self.texts[name] for word in words), self.output
        assert (self.code, len(self.outcomes) - len(unusual)) == (code, passed), self.output
        return self


class Suite:
    """A user's project."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {**os.environ, **PLUGINS}
        self.write("app.py", APP)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            [PYTEST, "--backlot", *arguments], cwd=self.folder, env=self.env, text=True, **pipes
        )

    def run(self, *arguments, command=(PYTEST, "--backlot"), stdin="", cwd="."):
        junit = self.folder / cwd / "junit.xml"
        junit.unlink(missing_ok=True)
        done = subprocess.run(
            [*command, "--junitxml=junit.xml", *arguments],
            cwd=self.folder / cwd,
            env=self.env,
            input=stdin,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        run = Run(done.returncode, done.stdout, {}, {})
        for case in (
            ElementTree.parse(junit).iterfind(".//testcase[@name]") if junit.exists() else ()
        ):
            name = case.get("name")
            run.outcomes.setdefault(name, "passed")
            for child in case:
                is_xfail = child.get("type") == "pytest.xfail"
                run.outcomes[name] = "xfail" if is_xfail else child.tag
                run.texts[name] = f"{child.get('message')}\n{child.text}"
        return run


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path)
