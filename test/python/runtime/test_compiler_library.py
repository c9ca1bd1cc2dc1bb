"""The compiler as a guest in Python's process."""

import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import hkc
import numpy as np
import pytest

X = np.arange(32, dtype=np.float32).reshape(4, 8)


@pytest.fixture
def script(root, source):
    """Runs Python code that has `kernels` and `X`, with no cache."""

    def run_script(code):
        opening = (
            "import hkc, numpy as np, os, signal, sys, threading, time\n"
            f"kernels, X = hkc.load({str(source)!r}), np.ones((4, 8), np.float32)\n"
            f"gemm = hkc._compiler.Source({str(root / 'examples/gemm.tile')!r})\n"
            "def slow(): gemm.compile_for('gemm', 'gfx950', dict(M=4096, N=4096, K=4096), '', {})\n"
            "def wait_for_compiler():\n"
            "    while all(f.done() for f in hkc._background._running.copy()): time.sleep(0.001)\n"
        )
        return subprocess.run(
            [sys.executable, "-W", "ignore", "-c", opening + textwrap.dedent(code)],
            env=os.environ | {"PYTHONPATH": str(root / "python"), "HKC_CACHE_BYTES": "0"},
            capture_output=True,
            text=True,
            check=False,
            timeout=120,
        )

    return run_script


def test_diagnostics_are_data(tmp_path, capfd):
    path = tmp_path / "bad.tile"
    path.write_text(
        "fn f(x) { return x + z }\nkernel k(out Y: f32[N]) {\n  grid i in N { Y[i] = f(1) }\n}\n"
    )
    with pytest.raises(hkc.CompileError) as caught:
        hkc.load(path)(N=1)
    (error,) = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (error.severity, error.file, error.line, error.column) == ("error", str(path), 1, 22)
    assert (error.notes[-1].text, error.notes[-1].line) == ("called from here", 3)
    assert str(caught.value).startswith(f"{path}:1:22: error: {error.text}\nfn f(x)")
    assert capfd.readouterr() == ("", "")


def test_warnings_are_pythons(kernels, monkeypatch, capfd):
    monkeypatch.setenv("HKC_CACHE_BYTES", "many")
    with pytest.warns(RuntimeWarning, match="HKC_CACHE_BYTES is not a number"):
        kernels.iota(N=2)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options", [{"defines": {"SHIFT": 2**64}}, {"defines": {"SHIFT": 1.5}}, {"schedule": "\0x"}]
)
def test_options_are_not_cut_short(source, options):
    with pytest.raises(hkc.ArgumentError):
        hkc.load(source, **options).row_sums(X)


def test_threads_with_small_stacks_get_the_same_code(source, monkeypatch):
    monkeypatch.setenv("HKC_CACHE_BYTES", "0")
    opened = hkc._compiler.Source(source)

    def compile_one(number):
        target = ("gfx942", "gfx950", "sm_90a")[number % 3]
        return opened.compile_for("row_sums", target, {"N": 8 + number, "T": 4}, "", {})

    usual = threading.stack_size(128 << 10)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(compile_one, range(6)))
    finally:
        threading.stack_size(usual)
    assert together == [compile_one(number) for number in range(6)]
    assert len(set(together)) == 6


def test_it_leaves_nothing_behind(script, tmp_path):
    done = script(f"""
        import ctypes
        os.environ.update(TMPDIR="{tmp_path}", HKC_CACHE_DIR="{tmp_path}/cache")
        os.environ.update(HKC_CACHE_BYTES="1")
        libc = ctypes.CDLL(None)
        libc.mallinfo2.restype = type("Info", (ctypes.Structure,), dict(
            _fields_=[("fields", ctypes.c_size_t * 10)]))
        source = kernels.axpy._provider._source

        def state():
            caught = [line for line in open("/proc/self/status") if line.startswith("SigCgt")]
            return caught, os.listdir("/proc/self/fd")

        def bytes_after(rounds):
            for _ in range(rounds):
                source.compile_for("iota", "gfx950", dict(N=4), "", dict())
            return libc.mallinfo2().fields[7]

        before = state()
        warm = bytes_after(4)
        assert bytes_after(8) - warm < 128 << 10
        assert state() == before
        assert os.listdir("{tmp_path}") == ["cache"]
    """)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("how", ["llvm_fatal_error", "crash"])
def test_a_crash_in_llvm_is_an_exception(script, tmp_path, how):
    (tmp_path / "k.tile").write_text(f'''
        extern fn f(x: i32) -> i32 {{
          source """
            #pragma clang __debug {how}
            __attribute__((device)) int f(int x) {{ return x; }}
          """
          ref x
        }}
        kernel k(out Y: i32[N]) {{ grid i in N {{ Y[i] = f(1) }} }}
    ''')
    done = script(f"""
        os.environ["TMPDIR"] = "{tmp_path}"
        try:
            hkc.load("{tmp_path}/k.tile")(N=1)
        except hkc.CompileError as error:
            print(error.diagnostics[0].severity, kernels.iota(N=3))
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "error [0 1 2]\n", "")


def test_a_child_of_fork_compiles(script):
    done = script("""
        thread = threading.Thread(target=lambda: [kernels.row_sums(X, SHIFT=n) for n in range(3)])
        thread.start()
        wait_for_compiler()
        if os.fork() == 0:
            source = kernels.axpy._provider._source
            sys.exit(7 * bool(source.compile_for("iota", "gfx950", dict(N=4), "", {})))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "7\n", "")


INTERRUPT = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def interrupt():
        wait_for_compiler()
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=interrupt).start()
"""


def test_ctrl_c_leaves_a_compilation(script):
    done = script(
        INTERRUPT
        + """
    try:
        slow()
    except KeyboardInterrupt:
        print(sum(not f.done() for f in hkc._background._running.copy()), kernels.iota(N=3))
    """
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "1 [0 1 2]\n", "")
    assert script(INTERRUPT + "    slow()").returncode == -signal.SIGINT


def test_exit_while_a_daemon_compiles(script):
    done = script("""
        threading.Thread(target=lambda: [slow() for _ in range(99)], daemon=True).start()
        wait_for_compiler()
    """)
    assert (done.returncode, done.stderr) == (0, "")
