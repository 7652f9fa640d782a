"""The pytest plug-in. Outside a sandbox it starts pytest again in one; inside, it audits tests."""

import os
from collections.abc import Generator

import pytest

from .._inside import Inside, current
from .._scope import Scope
from . import launch, sweep
from .audit import AUDITED_BY_PARENT, Auditor


def pytest_addoption(parser: pytest.Parser) -> None:
    launch.add_options(parser)
    sweep.add_options(parser)


# The outermost wrapper, so that nothing has been captured, measured or imported from a conftest.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    if "BACKLOT_CONTROL" not in os.environ and launch.is_wanted(early_config):
        launch.restart_in_sandbox(early_config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    control = os.environ.get("BACKLOT_CONTROL")
    if control and AUDITED_BY_PARENT not in os.environ:
        launch.restore_path()
        sweep.configure(config)
        config.pluginmanager.register(Auditor(control), "backlot-auditor")
    elif not control and launch.is_wanted(config):
        raise pytest.UsageError(
            "the backlot plug-in was loaded too late to start a sandbox; "
            "load it with `-p backlot.pytest_plugin`, not from a conftest.py"
        )


@pytest.fixture
def backlot() -> Scope:
    """This test's scope: its fakes, replies, faults and rules."""
    if Inside.instance is None:
        pytest.fail(
            "the `backlot` fixture needs the suite to run in a sandbox: "
            "run `pytest --backlot`, or set `backlot = true` in pytest's settings",
            pytrace=False,
        )
    return current()
