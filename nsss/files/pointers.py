"""What Git leaves in place of a large file that was not downloaded."""

from pathlib import Path

LONGEST_POINTER = 1024  # bytes
LFS = "is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
ANNEX = "is a git-annex pointer, not the file itself. Run `git annex get` in its repository."


def pointer_problem(path: Path) -> str | None:
    """If `path` only stands for a file, the cause and the cure, to follow the path in a message."""
    try:
        if path.is_symlink() and not path.exists():
            start = bytes(path.readlink())
        elif path.is_file() and path.stat().st_size <= LONGEST_POINTER:
            start = path.read_bytes().partition(b"\n")[0]
        else:
            return None
    except OSError:  # whoever opens the file reports that
        return None
    if start.startswith(b"version https://git-lfs.github.com/spec/"):
        return LFS
    # A link into the annex, that link as text where there are no links, or an unlocked file's pointer.
    is_path = start.startswith((b"/", b".")) and b"annex/objects/" in start.replace(b"\\", b"/")
    return ANNEX if is_path else None
