"""Programs that tests drive: the command line, and those that a machine may lack."""

import os
import shutil
import subprocess

import pytest

from tools.replica import LABELSIEVE, environment


def program(*names):
    """The first that is installed. Without any, a test fails in CI and is skipped elsewhere."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"This test needs `{names[0]}` on the PATH. Debian has it.")


def labelsieve(settings, *arguments, **options):
    command = [*LABELSIEVE, *map(str, arguments)]
    return subprocess.run(command, env=environment(settings), capture_output=True, text=True, timeout=300, **options)
