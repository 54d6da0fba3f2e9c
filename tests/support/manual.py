"""The examples in the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def extract_examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def extract_commands(page):
    """The arguments of each `dejavu` command that it shows."""
    shown = "\n".join([*extract_examples(page, "sh"), *extract_examples(page, "console")])
    return [shlex.split(line, comments=True) for line in re.findall(r"^(?:\$ )?dejavu ([^>\n]*)", shown, re.MULTILINE)]
