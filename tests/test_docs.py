"""What the documentation points to exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

FOLDERS = "benchmarks", "cli", "docs", "examples", "nsss", "tests"
SOURCES = [f"/{path.relative_to(ROOT).as_posix()}" for name in FOLDERS for path in (ROOT / name).rglob("*")]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each link within the repository."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


@each_page
def test_source_files_that_are_named_exist(page):
    """A page may leave out a path's first folders."""
    prose = prose_of(page)
    named = re.findall(r"`([\w/]+\.py)`", prose) + re.findall(rf"`((?:{'|'.join(FOLDERS)})/[\w/.]+)`", prose)
    missing = [name for name in named if not any(path.endswith(f"/{name.rstrip('/')}") for path in SOURCES)]
    assert missing == []


def test_the_readme_links_to_every_page():
    assert set((ROOT / "docs").resolve().glob("*.md")) <= {target for target, _ in links_of(PAGES[0])}
