"""Compiles each example once, for every number of ranks."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
HKC = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve() / "bin/hkc"
sys.path += [str(ROOT / "python"), str(ROOT / "bench")]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HKC_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    # A trap is as fatal as in ROCm 6, and no load on the host makes a rank late.
    monkeypatch.setenv("HIP_SKIP_ABORT_ON_GPU_ERROR", "0")
    monkeypatch.setenv("HKC_TIMEOUT", "400")
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "400")


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples/distributed"


@pytest.fixture(scope="session")
def command():
    """Runs hkc after the words of `launcher`, checks its status, and gives the finished process."""

    def run(*words, status=0, launcher=()):
        line = [*map(str, launcher), HKC, *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=500)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def bundle_of(tmp_path_factory, examples, command):
    """Gives the path of an example's code for 33 to 64 rows, each of whole 16 bytes."""
    import ranks

    folder = tmp_path_factory.mktemp("bundles")

    @functools.cache
    def compile_example(name, target="gfx942", schedule=None):
        example = next(example for example in ranks.EXAMPLES if example.name == name)
        output = folder / f"{name.replace('/', '-')}-{target}-{schedule}.hkb"
        words = [f"-D{key}={value}" for key, value in example.defines.items()]
        for key, array in example.make(np.random.default_rng(0), 2, 37, 64, 64).inputs[0].items():
            strides = [stride // array.itemsize for stride in array.strides]
            words.append(f"{key}={','.join(map(str, array.shape))}:{','.join(map(str, strides))}:0")
        source = examples / f"{example.file}.tile"
        options = ["--kernel", example.kernel, "--target", target, "-o", output]
        options += ["--schedule", schedule] * bool(schedule)
        command("jit", source, *options, "hkc_ranks=2", *words)
        return output

    return compile_example
