"""Replaces pytest with `backlot exec --control -- pytest`."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import pytest

from .._errors import BacklotError
from .._executable import find_executable
from .._values import Table
from . import sweep
from .helpers import RESOURCE_TRACKER
from .reports import report_globs

DEFAULT_FAKES = ["openai", "anthropic", "gemini"]
#: The caller's variables that steer Python, pytest and their output, and hold no secret.
PASSED_VARIABLES = (
    *("CI", "COLUMNS", "FORCE_COLOR", "LANG", "LC_ALL", "NO_COLOR", "PY_COLORS", "TERM", "TZ"),
    *("PYTEST_ADDOPTS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTEST_PLUGINS", "COVERAGE_FILE"),
    *("PYTHONDEVMODE", "PYTHONHASHSEED", "PYTHONPATH", "PYTHONUTF8", "PYTHONWARNINGS"),
    "VIRTUAL_ENV",
)
#: Names the folder of the environment's scripts, if the caller had it on `PATH`.
SCRIPTS_VARIABLE = "BACKLOT_PYTEST_SCRIPTS"


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("backlot", "running the suite in a backlot sandbox")
    group.addoption(
        "--backlot",
        action=argparse.BooleanOptionalAction,
        default=None,
        help="run the suite in a sandbox, and audit each test",
    )
    group.addoption(
        "--backlot-skip-time",
        action="store_true",
        help="when everything waits, jump to the next deadline; implies --backlot",
    )
    group.addoption(
        "--backlot-out", metavar="DIR", help="write backlot's own results; implies --backlot"
    )
    group.addoption(
        "--backlot-seed", metavar="N", help="decides where faults with a probability hit"
    )
    parser.addini("backlot", "run the suite in a sandbox", "bool", default=False)
    parser.addini("backlot_fakes", "vendors that get a fake and a key", "args", DEFAULT_FAKES)
    parser.addini("backlot_use", "presets and TOML files of settings", "args")
    parser.addini("backlot_settings", "top-level keys of a scenario file, as TOML text")
    parser.addini("backlot_programs", "programs from outside /usr that tests start", "args")
    parser.addini("backlot_env", "NAME=VALUE to set, or NAME to forward and mask", "linelist")
    parser.addini("backlot_copy_out", "globs for more files to copy out", "args")


def is_wanted(config: pytest.Config) -> bool:
    options = config.known_args_namespace
    if getattr(options, "help", False) or getattr(options, "version", False):
        return False
    if (chosen := getattr(options, "backlot", None)) is not None:
        return bool(chosen)
    implied = getattr(options, "backlot_skip_time", False) or getattr(options, "backlot_out", None)
    return bool(implied or sweep.needs_sandbox(options) or config.getini("backlot"))


def restart_in_sandbox(config: pytest.Config) -> NoReturn:
    if config.invocation_params.plugins:
        raise pytest.UsageError(
            "backlot starts pytest again, and cannot pass on the `plugins` of pytest.main(); "
            "load them with -p, or pass --no-backlot"
        )
    try:
        executable = find_executable()
    except BacklotError as error:
        raise pytest.UsageError(str(error)) from None
    here = config.invocation_params.dir
    project = _project_folder(here, config.rootpath)
    command = _pytest_command(config)
    if here != project:
        command = ["sh", "-c", 'cd "$0" && exec "$@"', str(here), *command]
    arguments = [executable, "exec", "--control", *_flags(config, project), "--", *command]
    arguments = sweep.adapt(config, arguments)
    sys.stdout.flush()
    sys.stderr.flush()
    os.chdir(project)
    # With no process in between, whatever ends "pytest" ends the sandbox.
    try:
        os.execv(executable, arguments)
    except OSError as error:
        raise pytest.UsageError(f"cannot start {executable}: {error}") from None


def restore_path() -> None:
    """Lets tests start the scripts of an activated environment by name, as they can outside."""
    if scripts := os.environ.pop(SCRIPTS_VARIABLE, None):
        os.environ["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])


def _project_folder(here: Path, root: Path) -> Path:
    """The one folder that the sandbox sees."""
    if root.is_relative_to(here):
        return here
    if here.is_relative_to(root):
        return root
    raise pytest.UsageError(f"backlot shows the sandbox one folder, so run pytest from {root}")


def _pytest_command(config: pytest.Config) -> list[str]:
    """The same command if possible, since `pytest` and `python -m pytest` differ in `sys.path`."""
    arguments = [os.fspath(argument) for argument in config.invocation_params.args]
    script = Path(sys.argv[0])
    beside_python = Path(sys.executable).with_name("pytest")
    if script.name in ("pytest", "py.test") and beside_python.is_file():
        start = [str(beside_python)]
    elif script.name in ("pytest", "py.test"):
        start = ["-c", "import sys, pytest; sys.path[:1] = []; sys.exit(pytest.main())"]
    else:
        start = ["-m", "pytest"]
    # Such as `-X dev`, when the rest of Python's own command line is the one rebuilt here.
    tail = [*start, *arguments]
    flags = sys.orig_argv[1 : -len(tail)] if sys.orig_argv[-len(tail) :] == tail else []
    return [sys.executable, *flags, *tail]


def _flags(config: pytest.Config, project: Path) -> Iterator[str]:
    options = config.known_args_namespace
    base = config.inipath.parent if config.inipath else config.rootpath
    for source in config.getini("backlot_use"):
        is_preset = source.startswith("preset:") or re.fullmatch(r"[\w-]+", source)
        yield f"--use={source if is_preset else base / source}"
    yield f"--settings={json.dumps(_settings(config))}"
    yield f"--program={sys.executable}"
    for program in config.getini("backlot_programs"):
        yield f"--program={base / program if '/' in program[1:] and program[0] != '~' else program}"
    for name in PASSED_VARIABLES:
        if name in os.environ:
            yield f"--env={name}={os.environ[name]}"
    if (scripts := os.path.dirname(sys.executable)) in os.get_exec_path():
        yield f"--env={SCRIPTS_VARIABLE}={scripts}"
    yield from (f"--env={setting}" for setting in config.getini("backlot_env"))
    yield from (f"--copy-out={glob}" for glob in report_globs(config, project))
    if options.backlot_skip_time:
        yield "--skip-time"
    if options.backlot_out:
        yield f"--out={config.invocation_params.dir / options.backlot_out}"
    if options.backlot_seed:
        yield f"--seed={options.backlot_seed}"


def _settings(config: pytest.Config) -> Table:
    # pytest depends on tomli where Python has no tomllib.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        settings: Table = tomllib.loads(config.getini("backlot_settings"))
    except tomllib.TOMLDecodeError as error:
        raise pytest.UsageError(f"backlot_settings in {config.inipath}: {error}") from None
    fakes = settings.setdefault("fake", {})
    if isinstance(fakes, dict):
        for vendor in config.getini("backlot_fakes"):
            fakes.setdefault(vendor, {})
    rules = settings.setdefault("allow", [])
    if isinstance(rules, list):
        rules.append(RESOURCE_TRACKER)
    return settings
