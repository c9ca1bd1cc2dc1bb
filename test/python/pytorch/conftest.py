"""Makes the package importable, and starts each test with nothing compiled by Dynamo."""

import importlib.util
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[3] / "python"))
collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def fresh_torch(tmp_path_factory, monkeypatch):
    import torch

    monkeypatch.setenv("HKC_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "torch-cache"))
    torch._dynamo.reset()
    torch.manual_seed(0)
