import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_package_on_disk_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(("labelsieve", *module.parent.relative_to(ROOT).parts))
        for folder in ("learners", "ops", "service", "streams")
        for module in (ROOT / folder).rglob("*.py")
    }
    assert set(listed) == found | {"labelsieve"}


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, labelsieve.service.commands.main; print({'torch', 'numpy', 'duckdb', 'kafka'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_image_is_built_from_every_source_file():
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    sent = {path for pattern in allowed for path in ROOT.glob(pattern)}
    assert sent >= {
        *ROOT.glob("labelsieve/*.py*"),
        *(ROOT / name for name in ("learners", "ops", "service", "streams")),
    }
