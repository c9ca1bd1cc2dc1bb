"""No pass crashes or hangs on IR that someone has edited."""

import os

import edits


def test_edited_ir_gives_a_result_or_an_error():
    count = 2000 if os.environ.get("HKC_LONG_TESTS") else 100
    outcomes = edits.outcomes(range(count), jobs=2)
    assert set(outcomes) == {"result", "error"}
