"""Every case. Importing a module registers its cases."""

import dataclasses
import os
import re
from pathlib import Path

from . import (  # noqa: F401
    cases_arithmetic,
    cases_attention,
    cases_elements,
    cases_faults,
    cases_gemm,
    cases_library,
    cases_math,
    cases_operands,
    cases_programs,
    cases_rows,
    cases_sparse,
    cases_sums,
    cases_views,
    cases_whole,
)
from .case import CASES, Case

LONG = bool(os.environ.get("HKC_LONG_TESTS"))
SELECTED = [case for case in CASES if LONG or not case.long]


def is_example_program(case: Case) -> bool:
    if not isinstance(case.program, Path):
        return False
    names = re.findall(r"^program (\w+)", case.program.read_text(), re.MULTILINE)
    return case.kernel in names or bool(names and not case.kernel)


def persistent(case: Case) -> Case:
    """The same program, as one persistent kernel."""
    schedule = "; ".join(filter(None, [case.schedule, "launch = persistent"]))
    return dataclasses.replace(case, name=f"{case.name}-persistent", schedule=schedule)
