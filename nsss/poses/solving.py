"""Run structure from motion in a process of its own.

There it can be stopped at any moment, and COLMAP's log, signal handlers and crashes spare the caller.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from nsss.capture.wording import printable
from nsss.errors import NsssError
from nsss.poses.still import OnProgress, Still

ENVIRONMENT = {
    "GLOG_logtostderr": "1",  # and not to files that nobody removes
    "GLOG_minloglevel": "2",
    # Each core has a pair of photos to itself.
    **dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
    ),
}


def solve(capture: Path, stills: list[Still], on_progress: OnProgress) -> list[list[int]] | None:
    """The indices of each group of stills that hang together. The first and largest is saved as sparse/0.

    None means that the matches contradict whatever poses were found.
    """
    request = {"capture": str(capture.absolute()), "stills": list(map(asdict, stills))}
    # The folder around nsss need not be on the default path, and the current one must not get there.
    search_path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "nsss.poses.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": search_path},
            bufsize=0,
        ) as worker,
    ):
        assert worker.stdin and worker.stdout
        try:
            with suppress(BrokenPipeError):  # its log then says why it has gone
                worker.stdin.write(json.dumps(request).encode() + b"\n")
            for line in worker.stdout:
                message = json.loads(line) if line.startswith(b'{"') else {}
                if "groups" in message:
                    return message["groups"]
                if "progress" in message:
                    on_progress(*message["progress"])
                if "warning" in message:
                    logging.getLogger(__name__).warning("%s", message["warning"])
        finally:
            worker.kill()
        log.seek(0)
        raise _failure(worker.wait(), log.read().decode(errors="replace"))


def _failure(status: int, log: str) -> NsssError:
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith((" ", "***", "PC:"))]
    cause = lines[-1] if lines else f"status {status}"
    return NsssError(
        printable(f"Structure from motion stopped ({cause}). ")
        + "If memory or the disk ran out, make room or use fewer photos."
    )
