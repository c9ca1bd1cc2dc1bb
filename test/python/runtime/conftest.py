"""Makes the package importable, and gives the tests a compiler with a cache of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "python"))

# Small kernels, which compile and simulate quickly.
KERNELS = """
kernel axpy(X: f32[M, N], Y: f32[M, N], out Z: f32[M, N], a: f32 = 2) {
  grid m in tiles(M), n in tiles(N) { Z[m, n] = a * X[m, n] + Y[m, n] }
}

kernel halves(X: f32[T, 2 * F], out Sum: f32[T, F], out Difference: f32[T, F]) {
  grid t in tiles(T), f in tiles(F) {
    Sum[t, f] = X[t, f] + X[t, f + F]
    Difference[t, f] = X[t, f] - X[t, f + F]
  }
}

kernel row_sums<N, SHIFT = 0>(X: f32[T, N], out Y: f32[T]) {
  grid t in tiles(T) {
    axis n = N
    Y[t] = sum[n](X[t, n]) + SHIFT
  }
}

kernel bump(inout X: i32[N], by: i32) {
  grid i in tiles(N) { X[i] = X[i] + by }
}

kernel iota(out Y: i64[N]) {
  grid i in tiles(N) { Y[i] = i }
}

kernel widen(X: i4[M, N], out Y: i32[M, N]) {
  grid m in tiles(M), n in tiles(N) { Y[m, n] = i32(X[m, n]) }
}

kernel narrow(X: i32[M, N], out Y: i4[M, N]) {
  grid m in tiles(M), n in tiles(N) { Y[m, n] = i4(X[m, n]) }
}

kernel positive(X: i32[N], out Y: i32[N]) {
  grid i in N {
    assert(X[i] > 0, "X[{}] is {}", i, X[i])
    print("seen {} and {}", X[i], f32(X[i]) / 2)
    Y[i] = X[i]
  }
}

program five_times(X: f32[M, N], out Z: f32[M, N]) {
  temp Thrice: f32[M, N]
  axpy(X, X, Thrice)
  axpy(X, Thrice, Z)
}

schedule five_times { launch = separate }
"""


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and gives its output."""

    def run_command(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_command


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HKC_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "runtime-cache"))


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.tile"
    path.write_text(KERNELS)
    return path


@pytest.fixture
def kernels(source):
    import hkc

    return hkc.load(source)
