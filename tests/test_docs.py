"""The manual's links, options and examples. Its first page and its advisers are also run on real engines."""

import argparse
import re

import pytest

from airflow_dejavu import cli
from airflow_dejavu.settings import OPTIONS
from tests.support.manual import ROOT, extract_commands, extract_examples

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize("option", OPTIONS, ids=lambda option: option.name)
def test_every_option_is_in_the_manual_with_its_default(option):
    default = "" if option.default is None else str(option.default).lower().removesuffix(".0")

    assert f"| `{option.name}` | {default} |" in (ROOT / "docs/configuration.md").read_text()


@every_page
def test_links_lead_somewhere(page):
    def is_valid_link(path, anchor):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        return anchor in anchors if anchor else target.exists()

    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text())

    assert [link for link in links if not is_valid_link(*link)] == []


def test_every_command_shown_is_understood():
    parser = argparse.ArgumentParser()
    cli.add_commands(parser)
    shown = [command for page in PAGES for command in extract_commands(page)]

    assert len(shown) > 10
    assert all(parser.parse_args(command).dejavu_command for command in shown)


def test_the_first_page_shows_the_example_dags_which_a_scheduler_runs():
    files = [file.read_text() for file in ROOT.glob("dags/*.py")]
    shown = extract_examples("docs/getting-started.md", "python")

    assert [any(block in file for file in files) for block in shown] == [True, True]


def test_every_call_of_the_nightly_dag_builds_it():
    from airflow_dejavu import profiling_dag

    calls = [line for page in PAGES for block in extract_examples(page, "python") for line in block.splitlines()]
    calls = [call[0] for line in calls if (call := re.search(r"profiling_dag\(.*\)", line))]
    names = {"profiling_dag": profiling_dag, "SlackNotifier": lambda **_: print}

    assert len(calls) > 2
    assert all("profile_misses" in eval(call, names).task_ids for call in calls)
