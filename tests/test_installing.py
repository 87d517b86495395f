"""setup.cfg, the lock and the wheel agree with one another and with the source."""

import configparser
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nsss.extras import MODULES

ROOT = Path(__file__).parent.parent
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg", encoding="utf-8")
EXTRAS = SETUP["options.extras_require"]
LOCK = (ROOT / "constraints.txt").read_text(encoding="utf-8")
SYSTEMS = [
    ("linux", "x86_64"),
    ("linux", "aarch64"),
    ("darwin", "arm64"),
    ("darwin", "x86_64"),
    ("win32", "AMD64"),
]


def requirements(text, environment=None):
    lines = [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]
    return [each for each in lines if not (environment and each.marker) or each.marker.evaluate(environment)]


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_the_lock_has_not_fallen_behind(python):
    build = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["build-system"]["requires"]
    locked_extras = [text for extra, text in EXTRAS.items() if extra != "cuda13"]
    wanted = "\n".join([*build, SETUP["options"]["install_requires"], *locked_extras])
    for system, machine in SYSTEMS:
        environment = {
            "python_version": python,
            "python_full_version": f"{python}.0",
            "sys_platform": system,
            "platform_machine": machine,
        }
        pins = {pin.name: str(pin.specifier).removeprefix("==") for pin in requirements(LOCK, environment)}
        unmet = [
            str(each)
            for each in requirements(wanted, environment)
            if (name := canonicalize_name(each.name)) != "nsss"
            and not (name in pins and pins[name] in each.specifier)
        ]
        assert not unmet, f"On {system} {machine}. Run: make lock UPGRADE="


def test_the_lock_has_only_exact_versions_and_names_no_index():
    assert "://" not in LOCK
    assert all(re.fullmatch(r"==[\w.]+", str(pin.specifier)) for pin in requirements(LOCK))


def test_every_requirement_has_an_oldest_version():
    wanted = requirements("\n".join([SETUP["options"]["install_requires"], *EXTRAS.values()]))
    assert {each.name for each in wanted if not re.search("[>=]=", str(each.specifier))} == {"nsss"}


def test_each_optional_feature_is_checked_for_and_is_part_of_all():
    features = set(EXTRAS) - {"all", "test", "cuda12", "cuda13"}
    assert features == set(MODULES) == requirements(EXTRAS["all"])[0].extras


def test_a_wheel_holds_every_file(tmp_path):
    for folder in "nsss", "cli":
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {re.sub("^cli/", "nsss/cli/", name) for name in files}
