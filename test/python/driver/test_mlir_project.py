"""examples/mlir, built outside the tree against the installed package."""

import re
import subprocess
from pathlib import Path

from command import BUILD, EXAMPLES, LLVM_TOOLS, hkc, write


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_tool_runs_the_pipeline():
    prefix, matmul = Path("prefix").resolve(), EXAMPLES / "mlir/matmul.mlir"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    run("cmake", "-S", EXAMPLES / "mlir", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    assert "gpu.binary @matmul" in run("out/linalg-to-binary", matmul, "gfx950")
    assert "wave.kernel @matmul" in run("out/linalg-to-binary", matmul, "sm_90a", "wave")

    power = write(
        "power.tile",
        "kernel power(X: f32[N], out Y: f32[N]) { grid n in tiles(N) { Y[n] = exp(X[n]) } }",
    )
    assert "= quick_exp(" in run("out/own-pass", power, "gfx950").split("power(")[-1]
    assert "quick_exp" not in hkc("compile", power, "--target", "gfx950").stdout.split("power(")[-1]

    plugin = f"--load-pass-plugin={prefix}/lib/HkcPlugin.so"
    pipeline = "--pass-pipeline=builtin.module(convert-linalg-to-tile)"
    assert "tile.dot" in run(LLVM_TOOLS / "mlir-opt", plugin, pipeline, matmul)
    assert str(BUILD) not in run("ldd", prefix / "bin/hkc-opt", prefix / "lib/HkcPlugin.so")

    documents = prefix / "share/doc/hkc"
    assert "### `tile.dot`" in (documents / "tile-dialect.md").read_text()
    registered = re.findall(
        r"^ +--((?:tile|block|wave|convert|hkc(?!-pipeline))-[\w-]+)",
        run(prefix / "bin/hkc-opt", "--help"),
        re.M,
    )
    documented = re.findall(r"^### `-([\w-]+)`", (documents / "passes.md").read_text(), re.M)
    assert sorted(registered) == sorted(documented)
