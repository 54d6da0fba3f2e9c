import pytest

from airflow_dejavu.errors import (
    EngineError,
    PlanUnavailableError,
    ReplayNotAllowedError,
    StatementTimeoutError,
    describe_error,
    translate_explain_errors,
)
from airflow_dejavu.script.masking import mask_sql


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("[CAST_INVALID_INPUT] The value '[ROW_VALUE]' of the type", "CAST_INVALID_INPUT"),
        ("Error running query: [USER_RAISED_EXCEPTION] Exception: [ROW_VALUE]", "USER_RAISED_EXCEPTION"),
        ("Job aborted due to stage failure: org.apache.spark.SparkException: [A_B.C_D] x", "A_B.C_D"),
        ("Error while compiling statement: FAILED: SemanticException [Error 10001]: Line 1 'x'", "Error 10001"),
        ("Error while compiling statement: FAILED: ParseException line 1:7 near 'x'", "ParseException"),
        ("java.lang.NumberFormatException: For input string: [ROW_VALUE]", "NumberFormatException"),
        ('java.lang.RuntimeException: while processing row {"a":"Error: [ROW_VALUE]"}', "RuntimeException"),
        (
            "TrinoUserError(type=USER_ERROR, name=INVALID_CAST_ARGUMENT, message=\"Cannot cast 'x'",
            "INVALID_CAST_ARGUMENT",
        ),
        ("org.apache.spark.SparkException: lost\nCaused by: java.lang.OutOfMemoryError: heap", "OutOfMemoryError"),
        ("the row [ROW_VALUE] of my.own.SecretException", "an error"),
    ],
)
def test_only_the_class_of_an_engine_error_is_described(message, expected):
    assert describe_error(EngineError(message)) == f"the engine reported {expected}"


def test_our_own_messages_are_kept():
    with pytest.raises(PlanUnavailableError) as raised, translate_explain_errors():
        raise EngineError.with_summary("cannot connect to host", "java.net.ConnectException: hunter2")

    assert describe_error(raised.value) == "cannot connect to host (ConnectException)"
    assert describe_error(StatementTimeoutError("stopped at its time limit")) == "stopped at its time limit"
    assert describe_error(ReplayNotAllowedError("it calls f", line=3)) == "line 3: it calls f"


def test_an_unexpected_error_is_described_by_type_and_location():
    with pytest.raises(KeyError) as raised:
        mask_sql("SELECT 1", "hunter2")

    description = describe_error(raised.value)
    assert description.startswith("KeyError at ") and ".py:" in description and "hunter2" not in description
