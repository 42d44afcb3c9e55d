"""The manual's examples work, and its links lead somewhere.

A `json` or `jsonc` block is a conf file, and must pass --check. The commands in a page's `sh` and
`console` blocks run in order, in one shell, unless NOT_RUN gives a reason. A block whose first line
is a comment with only a file's name is saved under that name first.

A command in an `sh` block must succeed. In a `console` block it must print what follows it, where
`...` stands for any text or, alone on its line, for any lines. A number of three digits or more at
`calls=` stands for any count.
"""

import os
import re
import subprocess

import pytest
from certificates import Authority
from harness.servers import BUILD, ROOT
from manual import (IN_BACKGROUND, NOT_RUN, SHIPPED_CONF, Terminal, blocks_of, commands_in,
                    commands_to_run, prose_of)

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
SETTINGS = set(re.findall(r'^  (?:// )?"(\w+)":', SHIPPED_CONF, re.MULTILINE))
# Their JSON is what the routes answer, unless it begins with a setting.
PAGES_WITH_REPLIES = {"docs/http.md", "docs/monitoring.md"}
# test_recipes.py follows this one, under load.
GROWING = "docs/growing.md"


def conf_examples(page):
    for block in blocks_of(page):
        if block.language in ("json", "jsonc"):
            first_key = re.search(r'"(\w+)":', block.text)[1]
            if page not in PAGES_WITH_REPLIES or first_key in SETTINGS:
                yield block.text


@pytest.fixture
def check(tmp_path):
    """Gives --check's complaints about a conf file, once the files that it names exist."""
    certificate, key = Authority(tmp_path).issue("any")
    (tmp_path / "password").write_text("secret\n")

    def complaints(text, *flags):
        for ending, file in [("cert", certificate), ("key", key), ("password", "password")]:
            text = re.sub(rf'({ending}_file": )"[^"]+"', rf'\1"{file}"', text)
        (tmp_path / "example.conf").write_text(text)
        result = subprocess.run([BUILD / "heatsink", "--conf", "example.conf", "--check", *flags],
                                cwd=tmp_path, capture_output=True, text=True)
        return result.stderr or result.returncode
    return complaints


@pytest.mark.parametrize("page", [page for page in PAGES if any(conf_examples(page))])
def test_every_conf_example_loads(check, page):
    for text in conf_examples(page):
        assert not check(text), text


def test_every_setting_that_a_sentence_quotes_loads_by_itself_or_in_a_rule(check):
    quoted = {setting for page in PAGES if page not in PAGES_WITH_REPLIES
              for setting in re.findall(r'`("\w+": [^`]+)`', prose_of(page))}
    assert quoted
    for setting in quoted:
        assert not (check(f"{{{setting}}}") and check(f'{{"rules": [{{"db": 0, {setting}}}]}}'))


def test_the_shipped_conf_file_loads_with_its_examples_in_force(check):
    text, examples = re.subn(r'^ *// ([\[{"].*,)$', r"\1", SHIPPED_CONF, flags=re.MULTILINE)
    assert examples and not check(text, "--proxy_protocol")


@pytest.mark.parametrize("page", [page for page in PAGES if page != GROWING
                                  and any(map(commands_to_run, blocks_of(page)))])
def test_the_commands_do_what_the_page_shows(keep, tmp_path, page):
    terminal = keep(Terminal(tmp_path, keep))
    blocks = blocks_of(page)
    if not any(IN_BACKGROUND.search(command.line)
               for block in blocks for command in commands_to_run(block)):
        terminal.run("heatsink &")
    for block in blocks:
        terminal.follow(block)


def test_no_block_escapes_these_tests_and_no_excuse_is_idle():
    blocks = [block for page in PAGES for block in blocks_of(page)]
    assert {block.language for block in blocks} <= {"sh", "console", "json", "jsonc", "yaml",
                                                    "mermaid", "text"}
    lines = [command.line for block in blocks for command in commands_in(block)]
    for start in NOT_RUN:
        assert any(re.search(start, line) for line in lines), start
    for script in re.findall(r"\bscripts/[\w-]+", "\n".join(lines)):
        assert os.access(ROOT / script, os.X_OK), script


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in prose_of("README.md")] == []


def test_the_pages_that_comments_name_exist():
    sources = [file for folder in ("conf", "include", "src") for file in (ROOT / folder).rglob("*")
               if file.is_file()]
    named = {page for file in sources
             for page in re.findall(r"docs/[\w-]+\.md", file.read_text(errors="replace"))}
    assert named and named <= set(PAGES)
