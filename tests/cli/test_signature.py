import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.offline import PLAN

EXPLAINED = PLAN.format(size="6.7 GiB", extra="Project")


def run_dejavu(*arguments):
    return subprocess.run([Path(sys.executable).with_name("dejavu"), *arguments], capture_output=True, text=True)


def sign_file(tmp_path, content, *options):
    (tmp_path / "plan.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return run_dejavu("signature", tmp_path / "plan.txt", "--engine", "spark", *options)


@pytest.mark.parametrize(
    "saved",
    [
        EXPLAINED,
        "\ufeff" + EXPLAINED.replace("\n", "  \r\n"),
        f"spark-sql (default)> EXPLAIN COST SELECT 1;\n{EXPLAINED}\nTime taken: 0.1 seconds, Fetched 1 row(s)\n",
        f"+------+\n| plan |\n+------+\n| {EXPLAINED}\n |\n+------+\n1 row selected\n",
        "".join(f"    {line}\n\n" for line in EXPLAINED.splitlines()),
    ],
    ids=["plain", "windows", "spark-sql", "beeline", "pasted"],
)
def test_a_plan_however_it_was_saved(tmp_path, saved):
    assert json.loads(sign_file(tmp_path, saved, "--json").stdout) == [
        {"stage": "Stage 1", "magnitude": 9, "operators": {"Exchange": 1, "HashAggregate": 1, "Project": 1, "Scan": 1}},
        {"stage": "Stage 2", "magnitude": 9, "operators": {"HashAggregate": 1}},
    ]


def test_a_plan_of_trinos():
    done = run_dejavu(
        "signature", Path(__file__).parents[1] / "trino/recorded/trino.json", "--engine", "trino", "--json"
    )

    assert json.loads(done.stdout)[3] == {
        "stage": "Fragment 3",
        "magnitude": 5,
        "operators": {"Filter": 1, "TableScan": 1},
    }


def test_without_sizes_the_magnitude_is_unknown(tmp_path):
    assert "<?; HashAggregate:1>" in sign_file(tmp_path, EXPLAINED[EXPLAINED.index("== Physical") :]).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Error occurred during query planning:\n[TABLE_OR_VIEW_NOT_FOUND] t", "TABLE_OR_VIEW_NOT_FOUND"),
        ("", "no physical plan"),
        ("== Physical Plan ==\norg.apache.spark.sql.AnalysisException: no", "reads no data"),
        ("== Physical Plan ==\nA\n" + "".join(f"{'   ' * n}+- Project\n" for n in range(400)), "nested more than"),
        (EXPLAINED.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["failed", "empty", "error as plan", "deep", "utf-16"],
)
def test_what_is_no_plan_gives_no_signature_and_names_the_cause(tmp_path, content, cause):
    done = sign_file(tmp_path, content, "--json")

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["signature", "absent.txt", "--engine", "spark"], "absent.txt cannot be read"),
        (["signature", "absent.txt", "--engine", "spak"], "choose from hive, presto, spark, trino"),
        (["init", "--scratch", "x; DROP TABLE t"], "must be a letter"),
        (["init", "--queue", "a;b"], "may hold only"),
        (["profile", "--budget", "nan"], "positive number"),
        (["init"], "airflow db migrate"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(arguments, cause):
    done = run_dejavu(*arguments)

    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]


def test_help_imports_nothing_heavy():
    code = "import sys, airflow_dejavu.provider.command; print({'airflow', 'sqlalchemy', 'rich'} & set(sys.modules))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
