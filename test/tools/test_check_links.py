"""The link check passes sound pages, and fails for each way of breaking a link."""

from pathlib import Path

import pytest

import check_links

PAGE = """# The `a.b` page, HTTP/2

[Up](../README.md#top), [here](#the-ab-page-http2), [away](https://example.test/#x), [all](../docs)

```sh
# comment
echo '[not a link](nowhere)'
```
"""


@pytest.fixture
def tree(tmp_path: Path) -> Path:
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("# Top\n\n[A](docs/a.md)\n")
    (tmp_path / "docs/a.md").write_text(PAGE)
    return tmp_path


def test_sound_pages_pass(tree: Path) -> None:
    assert check_links.main(tree) == 0


@pytest.mark.parametrize("name, text, complaint", [
    ("a.md", PAGE + "[B](b.md)", "docs/a.md:9: there is no docs/b.md"),
    ("a.md", PAGE + "![a picture](b.png)", "there is no docs/b.png"),
    ("a.md", PAGE + "[a link on\ntwo lines](../README.md#end)", "README.md has no heading"),
    ("a.md", PAGE + "[code](#comment)", "a.md has no heading for #comment"),
    ("b.md", "# B", "README.md: no link leads to docs/b.md"),
])
def test_a_broken_link_or_a_lost_page_fails(
    tree: Path, capsys: pytest.CaptureFixture[str], name: str, text: str, complaint: str
) -> None:
    (tree / "docs" / name).write_text(text)
    assert check_links.main(tree) == 1
    assert complaint in capsys.readouterr().out
