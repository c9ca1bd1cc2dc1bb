"""Every case. Importing a module registers its cases."""

import os

from . import (  # noqa: F401
    cases_arithmetic,
    cases_attention,
    cases_faults,
    cases_gemm,
    cases_library,
    cases_rows,
    cases_sparse,
    cases_views,
)
from .case import CASES

LONG = bool(os.environ.get("HKC_LONG_TESTS"))
SELECTED = [case for case in CASES if LONG or not case.long]
