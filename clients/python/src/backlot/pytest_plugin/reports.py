"""Works out which files pytest and its usual plug-ins will write for the caller."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

#: The options whose value is a report's path: pytest's own, pytest-html's, pytest-reportlog's.
REPORT_OPTIONS = ("xmlpath", "log_file", "debug", "htmlpath", "report_log")
#: For each kind of `--cov-report`: the key of its path in coverage's settings, and the default.
COVERAGE_REPORTS = {
    "html": ("directory", "htmlcov"),
    "xml": ("output", "coverage.xml"),
    "json": ("output", "coverage.json"),
    "lcov": ("output", "coverage.lcov"),
    "markdown": ("output", "coverage.md"),
    "markdown-append": ("output", "coverage.md"),
}


def report_globs(config: pytest.Config, project: Path) -> Iterator[str]:
    """Globs for `--copy-out`, which start at `project`."""
    for path, is_folder in _reports(config):
        expanded = os.path.expandvars(os.path.expanduser(path))
        whole = Path(os.path.abspath(config.invocation_params.dir / expanded))
        if not whole.is_relative_to(project):
            raise pytest.UsageError(
                f"backlot copies reports only into {project}, so {whole} would be lost; "
                "choose a path in that folder"
            )
        yield _escape(whole.relative_to(project)) + ("/**" if is_folder else "")
    base = config.rootpath.relative_to(project)
    for glob in config.getini("backlot_copy_out"):
        yield f"{_escape(base)}/{glob}" if base.parts else glob


def _escape(path: Path) -> str:
    return re.sub(r"[][*?{}\\]", r"\\\g<0>", str(path))


def _reports(config: pytest.Config) -> Iterator[tuple[str, bool]]:
    """Each path, and whether it is a folder."""
    options = vars(config.known_args_namespace)
    paths = [options.get(name) for name in REPORT_OPTIONS]
    if config.pluginmanager.has_plugin("logging") and not options.get("log_file"):
        paths.append(config.getini("log_file"))
    yield from ((path, False) for path in paths if path and path != os.devnull)
    if config.pluginmanager.has_plugin("cacheprovider"):
        cache = os.path.expandvars(os.path.expanduser(config.getini("cache_dir")))
        yield str(config.rootpath / cache), True
    if options.get("cov_source") and not options.get("no_cov"):
        settings = _coverage_settings(options.get("cov_config") or ".coveragerc")
        data = os.environ.get("COVERAGE_FILE") or settings.get(("run", "data_file"), ".coverage")
        yield data, False
        for kind, chosen in (options.get("cov_report") or {}).items():
            if kind in COVERAGE_REPORTS:
                key, default = COVERAGE_REPORTS[kind]
                yield chosen or settings.get((kind, key), default), kind == "html"


def _coverage_settings(file: str) -> dict[tuple[str, str], str]:
    """Asks coverage itself, which knows the five files that its settings may be in."""
    from coverage import Coverage, CoverageException

    keys = [("run", "data_file"), *((kind, key) for kind, (key, _) in COVERAGE_REPORTS.items())]
    found = {}
    # If the settings are wrong, pytest-cov says so inside.
    with suppress(CoverageException):
        coverage = Coverage(config_file=file)
        for section, key in keys:
            with suppress(CoverageException):
                found[section, key] = str(coverage.get_option(f"{section}:{key}"))
    return found
