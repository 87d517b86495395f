"""Importing any of nsss's modules leaves other libraries as they were."""

import subprocess
import sys

IMPORT_ALL = """
import importlib, pkgutil, nsss
for module in pkgutil.walk_packages(nsss.__path__, "nsss."):
    if not module.name.endswith("__main__"):
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError:  # an extra that has no build for this platform
            pass
"""
LIST_LIBRARIES = f"""{IMPORT_ALL}
import sys
print(*(name for name in sys.modules if not name.startswith(("nsss", "__"))))
"""
LIST_CHANGES = f"""
import contextlib, importlib, sys
libraries = []
for name in sys.stdin.read().split():
    with contextlib.suppress(ImportError):
        libraries.append(importlib.import_module(name))
classes = {{value for library in libraries for value in vars(library).values() if isinstance(value, type)}}
before = [(owner, dict(vars(owner))) for owner in [*libraries, *classes]]
{IMPORT_ALL}
for owner, old in before:
    lazy = "__getattr__" in old  # such a module adds names to itself
    for name, value in vars(owner).items():
        if old.get(name, value if lazy else old) is not value:
            print(owner.__name__, name)
"""


def run(code, given=""):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_importing_changes_no_other_library():
    assert not run(LIST_CHANGES, run(LIST_LIBRARIES))
