"""hkc outside its checkout: the wheel, the CMake package, and emitted code in a user's program."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CLANG = shutil.which("clang-22") or "clang"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wcast-qual", "-Werror"]


def test_wheel_from_a_git_url(run, root, build, tmp_path):
    repository, venv, elsewhere = tmp_path / "repository", tmp_path / "venv", tmp_path / "elsewhere"
    for name in ("python", "docs"):
        shutil.copytree(root / name, repository / name, ignore=shutil.ignore_patterns("__py*"))
    shutil.copy(root / "pyproject.toml", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *words)
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-cache-dir"]
    url = f"git+{repository.as_uri()}"
    environment = os.environ | {"HKC_WHEEL_FROM": str(build)}
    run(*pip, "wheel", *offline, "--no-build-isolation", "-w", tmp_path, url, env=environment)
    (wheel,) = tmp_path.glob("hkc-*-py3-none-*.whl")

    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*pip, "--python", venv / "bin/python", "install", *offline, wheel)
    (packages,) = venv.glob("lib/*/site-packages")
    for name in ("numpy", "ml_dtypes"):
        folder = Path(importlib.util.find_spec(name).origin).parent
        (packages / name).symlink_to(folder)
    (elsewhere / "examples").mkdir(parents=True)
    shutil.copy(root / "examples/gemm.tile", elsewhere / "examples")
    clean = {"cwd": elsewhere, "env": {"PATH": str(venv / "bin"), "HOME": str(tmp_path)}}

    example = re.search(
        r"```python\n(import hkc.*?)```", (root / "README.md").read_text(), re.DOTALL
    )[1]
    maps = run("python", "-c", example + "print(open('/proc/self/maps').read())", **clean)
    assert str(packages / "hkc/native/lib/libhkc-sim.so") in maps
    sizes = ["-DM=40", "-DN=24", "-DK=72"]
    run("hkc", "run", "examples/gemm.tile", *sizes, "--check", **clean)
    run("hkc", "compile", "examples/gemm.tile", "--target=sm_90a", "--emit=asm", **clean)
    assert "2 passed" in run("hkc", "doctor", "--only=softmax,persistent", **clean)
    assert wheel.stat().st_size < 100e6
    programs = [*packages.glob("hkc/native/bin/*"), *packages.glob("hkc/native/lib/*.so")]
    assert len(programs) == 5
    for program in programs:
        needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-dW", program))
        own = {"libhkc-runtime", "libhkc-compiler"}
        assert set(needed) <= {"libc", "libm", "ld-linux-x86-64", *own}, program
        exported = run("nm", "-D", "--defined-only", program)
        assert not re.search(r"4llvm|4mlir|5clang|LLVM", exported), program
        assert str(build) not in run("ldd", program)
    assert wheel.name.split("-")[1] in run("hkc", "--version", **clean)

    # The packaged LLVM shares a process with Triton's, PyTorch's and the simulator's.
    (tmp_path / "packaged").mkdir()
    (tmp_path / "packaged/hkc").symlink_to(packages / "hkc")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "packaged"), "HKC_CACHE_BYTES": "0"}
    environment["TRITON_CACHE_DIR"] = str(tmp_path / "triton")
    neighbours = root / "test/python/runtime/neighbours.py"
    assert str(packages) in run(sys.executable, neighbours, env=environment, cwd=root)


def test_a_build_names_what_is_missing(root, tmp_path):
    """An LLVM with every part but MLIR's headers."""
    (tmp_path / "bin").mkdir()
    config = tmp_path / "bin/llvm-config"
    config.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 22.1.0 || echo {tmp_path}\n')
    config.chmod(0o755)
    llvm = Path(CLANG).resolve().parents[1]
    for part in ("include/llvm", "include/clang", "include/lld", "lib"):
        (tmp_path / part).parent.mkdir(exist_ok=True)
        (tmp_path / part).symlink_to(llvm / part)
    for tool in ("mlir-tblgen", "clang++", "ld.lld"):
        (tmp_path / "bin" / tool).symlink_to(llvm / "bin" / tool)
    environment = os.environ | {"CMAKE_PREFIX_PATH": str(tmp_path)}
    environment.pop("HKC_WHEEL_FROM", None)
    command = ["cmake", "-S", root / "python", "-B", tmp_path / "out", "-G", "Ninja"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "apt install libmlir-22-dev Call Stack" in " ".join(done.stderr.split())


def test_c_project(run, root, build, tmp_path):
    prefix, project, out = tmp_path / "prefix", tmp_path / "my project", tmp_path / "out"
    run("cmake", "--install", build, "--component", "Tools", "--prefix", prefix)
    shutil.copytree(root / "examples/c", project)
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS=-std=c99 {' '.join(STRICT)}"]
    run("cmake", "-S", project, "-B", out, "-G", "Ninja", *flags)
    run("cmake", "--build", out)
    for device in ("sim:gfx942", "sim:gfx950"):
        assert run(out / "affine", device) == f"0 of 1850 values are wrong on {device}\n"
    assert "LLVM" not in run("ldd", out / "affine")
    assert run(out / "jit") == "sums: 6 15\n"
    done = subprocess.run([out / "jit", "tile q = 8"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert re.match(r"<schedule>, line 1, column 6: .*'q'", done.stdout)
    assert "no work to do" in run("cmake", "--build", out)

    (project / "activation.tile").write_text("fn activate(x) { return x }\n")
    run("cmake", "--build", out)
    done = subprocess.run([out / "affine", "sim:gfx950"], capture_output=True, check=False)
    assert re.match(rb"[1-9]\d* of 1850 values are wrong", done.stdout)


AWKWARD = """
kernel double(int: f32[M, I], out device: f32[M, I], stream: u8, NULL: bool) {
  grid m in tiles(M), i in tiles(I) { device[m, i] = where(NULL, int[m, i] * stream, 0) }
}
"""
TRANSPOSES = """
#include "my-kernels.h"
#include <cstdio>
int main() {
  HkcDevice *device;
  void *x, *y;
  float values[] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {3, 2};
  hkcDeviceGet("sim:gfx950", &device);
  hkcAllocate(device, sizeof values, &x), hkcAllocate(device, sizeof values, &y);
  hkcCopyToDevice(device, x, values, sizeof values);
  HkcTensor transposed = {x, HKC_F32, 2, {3, 2}, {1, 3}};
  hkc_double_strided(device, nullptr, transposed, hkcTensor(y, HKC_F32, 2, shape), 2, true);
  hkcCopyToHost(device, values, y, sizeof values);
  for (float value : values) std::printf("%g ", value);
  if (hkc_double(device, nullptr, (float *)x, (float *)x, 1, true, 3, 2)) std::puts(hkcLastError());
}
"""


def test_header_in_cpp(run, root, build, tmp_path):
    (tmp_path / "k.tile").write_text(AWKWARD)
    (tmp_path / "main.cpp").write_text(TRANSPOSES)
    run(
        build / "bin/hkc",
        "compile",
        "k.tile",
        "--target=gfx950",
        "-o",
        "my-kernels.h",
        cwd=tmp_path,
    )
    link = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lhkc-runtime", "-lstdc++"]
    run(CLANG, *STRICT, f"-I{root}/include", "main.cpp", *link, cwd=tmp_path)
    expected = "2 8 4 10 6 12 double: 'device' is written, and overlaps 'int'\n"
    assert run(tmp_path / "a.out") == expected


@pytest.mark.parametrize(
    ("target", "side"), [("gfx950", "device"), ("gfx942", "device"), ("gfx942", "host")]
)
def test_emitted_hip_compiles_beside_the_real_headers(run, root, build, tmp_path, target, side):
    """Two kernels in one file, beside the user's own kernel and launch."""
    for name, defines in (("gemm", []), ("rmsnorm", ["-DN=512"])):
        source, output = root / f"examples/{name}.tile", tmp_path / f"{name}.hip"
        run(build / "bin/hkc", "compile", source, *defines, f"--target={target}", "-o", output)
    user = '#include <hip/hip_runtime.h>\n#include "gemm.hip"\n#include "rmsnorm.hip"\n'
    user += "__global__ void mine(float *x) { x[threadIdx.x] = __shfl_xor(x[0], 1); }\n"
    user += "auto go(void **a) { return hipLaunchKernel((void *)hk_gemm::gemm, 1, 512, a, 0, 0); }"
    (tmp_path / "user.hip").write_text(user)
    rocm = Path(importlib.util.find_spec("triton").origin).parent / "backends/amd"
    (tmp_path / "hip").symlink_to(rocm / "include/hip")  # Clang would prefer the system's.
    flags = [f"--rocm-path={rocm}", "--hip-version=7.1.0", "-I.", "-nogpulib", "-std=c++20", "-O1"]
    flags += [f"--offload-arch={target}", f"--cuda-{side}-only"]
    run(CLANG, *flags, "-S", "user.hip", cwd=tmp_path)
