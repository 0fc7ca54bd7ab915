"""The pages of the manual, with their examples, links and headings."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


class Block(NamedTuple):
    tag: str  # what follows the opening fence
    text: str
    line: int  # of that fence, from 1


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """Each code block, paired with the `text` block straight after it, which shows its output, or with None."""
    found, awaiting_output = [], False
    for token in _tokens(page):
        if token.type not in ("fence", "code_block"):
            awaiting_output = False
            continue
        block = Block(token.info, token.content, token.map[0] + 1)
        if awaiting_output and block.tag in ("text", "text varies"):
            found[-1], awaiting_output = (found[-1][0], block), False
        else:
            found.append((block, None))
            awaiting_output = True
    return found


def links(page):
    parts = [part for token in _tokens(page) for part in token.children or ()]
    return [part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")]


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
