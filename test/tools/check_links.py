"""Checks that the docs' relative links and anchors resolve, and that the README links each page.

usage: check_links.py ROOT
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#]*)#?([^)]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def prose(page: Path) -> str:
    """The page with its blocks of code blanked, so that lines keep their numbers."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in HEADING.findall(prose(page))}


def links(page: Path) -> Iterator[tuple[int, Path, str]]:
    """The line, target and anchor of each link that has no scheme."""
    for number, line in enumerate(prose(page).splitlines(), start=1):
        for path, anchor in LINK.findall(line):
            yield number, (page.parent / path if path else page), anchor


def problems(root: Path) -> Iterator[str]:
    readme, pages = root / "README.md", sorted(root.glob("docs/*.md"))
    for page in readme, *pages:
        for number, target, anchor in links(page):
            place = f"{page.relative_to(root)}:{number}"
            if not target.exists():
                yield f"{place}: there is no {target.relative_to(root)}"
            elif anchor and (target.suffix != ".md" or anchor not in anchors(target)):
                yield f"{place}: {target.name} has no heading for #{anchor}"
    for page in sorted(set(pages) - {target for _, target, _ in links(readme)}):
        yield f"README.md: no link leads to {page.relative_to(root)}"


def main(root: Path) -> int:
    found = list(problems(root))
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
