"""Runs the commands of the README and the docs through a shell, each page's in order.

Those that build or install hkc have tests of their own, and those that need a network or another
machine are left out.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from command import BUILD, EXAMPLES, GEMM, LLVM_TOOLS, ROOT, write

COMMAND = re.compile(r"(build/bin/)?hkc(-opt)? |mlir-opt |mpirun ")
SYNOPSIS = re.compile(r"\bFILE\b| \[--")
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}


def commands_of(page):
    """Each with the `tile` block that it follows."""
    source = ""
    for language, body in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M):
        source = body if language == "tile" else source
        for line in body.replace("\\\n", "").splitlines():
            if COMMAND.match(line) and not SYNOPSIS.search(line):
                yield line, source


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def make_the_readers_files(page):
    shutil.copytree(EXAMPLES, "examples")
    Path("docs").mkdir()
    Path("build").symlink_to(BUILD)
    square = np.ones(64 if page.name == "tutorial.md" else (64, 64), np.float32)
    for name in ("a", "b", "x0", "x1", "x2", "x3"):
        np.save(name, square)
    safetensors.numpy.save_file({"proj.weight": square}, "model.safetensors")
    write("accuracies.csv", "pattern,accuracy\ndense,0.8\n2:4,0.7\n")
    for name in ("kernel.tile", "in.tile"):
        shutil.copy(GEMM, name)


@pytest.mark.parametrize("page", [p for p in PAGES if any(commands_of(p))], ids=lambda p: p.name)
def test_commands_succeed(page):
    make_the_readers_files(page)
    path = os.pathsep.join([str(BUILD / "bin"), str(LLVM_TOOLS), os.environ["PATH"]])
    for line, source in commands_of(page):
        write("step.tile", source)
        # A whole search would take minutes.
        command = re.sub(r"^hkc tune ", "hkc tune --budget 2 ", line)
        done = subprocess.run(
            ["bash", "-c", command],
            env=os.environ | MPI_SETTINGS | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
