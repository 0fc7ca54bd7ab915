"""Every example in the manual runs and prints what its page shows, and every link leads somewhere.

With PXDB_REWRITE_MANUAL=1, an output block that is out of date is replaced by what its example printed.
"""

import os
import re
import shutil
from urllib.parse import unquote

import pytest
from manual.pages import PAGES, ROOT, Block, anchors, examples, links
from manual.reader import Reader, shows

MAKE_SHOP = "pxdb demo --rows 1000000 --keep shop"
ERRORS = re.compile(r"\b(?:ORA|SP2|PLS)-\d+")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The database that docs/getting-started.md makes, and the other pages use."""
    path = tmp_path_factory.mktemp("manual") / "shop"
    with Reader() as reader:
        printed = reader.follow(Block("sh", f"cd '{path.parent}' && {MAKE_SHOP}", 1), None)
    assert not ERRORS.search(printed), printed
    return path


def rewrite(page, outputs):
    lines = page.read_text(encoding="utf-8").splitlines()
    for shown, printed in reversed(outputs):
        tidy = re.sub(r"\n{3,}", "\n\n", re.sub(r" +\n", "\n", printed)).strip("\n")
        lines[shown.line : shown.line + shown.text.count("\n")] = tidy.splitlines()
    page.write_text("\n".join([*lines, ""]), encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_examples(page, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    if not any(MAKE_SHOP in example.text for example, _ in examples(page)):
        shutil.copytree(shop, "shop")
    outdated = []
    with Reader() as reader:
        for example, shown in examples(page):
            print(f"following {name(page)}:{example.line}")
            printed = reader.follow(example, shown)
            if shown and not shows(shown, printed):
                outdated.append((shown, printed))
            else:
                assert ERRORS.findall(printed) == ERRORS.findall(shown.text if shown else ""), printed
    if outdated and os.environ.get("PXDB_REWRITE_MANUAL"):
        rewrite(page, outdated)
    assert not outdated, "".join(f"\n{name(page)}:{shown.line} should be:\n{printed}" for shown, printed in outdated)


@pytest.mark.parametrize(
    ("tag", "text"),
    [("", "pxdb check shop"), ("text", "no example printed this"), ("sh", "pip install pxdb"), ("sql", "select 1\n")],
)
def test_a_block_that_would_not_run_fails(tag, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader() as reader, pytest.raises(AssertionError):
        reader.follow(Block(tag, text, 1), None)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_paths_lead_somewhere(page):
    for link in links(page):
        if "://" not in link:
            file, _, anchor = unquote(link).partition("#")
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), link
    paths = re.findall(r"`((?:src|tests|bench|fuzz|docs|examples)/[\w./-]*)`", page.read_text(encoding="utf-8"))
    assert [path for path in paths if not (ROOT / path).exists() and path != "bench/data"] == []


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {ROOT / link.partition("#")[0] for link in links(readme)} == {readme}
