"""Run parts of the benchmark in a Python of their own."""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python_running(module, *, emulate=False):
    """The command that calls a module's `main`. Run it in the checkout, and nsss need not be installed."""
    call = "from tests.cuda.fixtures import emulation\nwith emulation(): main()" if emulate else "main()"
    return [sys.executable, "-c", f"from {module} import main\n{call}"]
