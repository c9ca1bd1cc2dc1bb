"""Damaged and hostile input, odd names, kernels that never end, and files of the first release."""

import os
import random
import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import corpus
import numpy as np
import pytest
from command import BUILD, GEMM, HKC, LLVM_TOOLS, ROOT, copy_kernel, hkc, write


@pytest.mark.parametrize("parser", corpus.valid_inputs())
def test_the_fuzzers_corpus(parser):
    valid, rng = corpus.valid_inputs()[parser], random.Random(0)
    damaged = corpus.findings(parser)
    for _ in range(40):
        contents = bytearray(rng.choice(valid))
        contents[rng.randrange(min(len(contents), 600))] = rng.randrange(256)
        damaged.append(contents[: rng.choice([None, rng.randrange(len(contents))])])
    paths = corpus.write_inputs(Path(parser), valid + damaged)
    command = [BUILD / "unit/hkc-replay", f"--parser={parser}", *paths]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    verdicts = [line.split()[0] for line in output.splitlines()]
    assert verdicts[: len(valid)] == ["accepted"] * len(valid)
    assert "refused" in verdicts


@pytest.mark.parametrize(
    ("file", "device"),
    [("layer.hkb", "sim:gfx942"), ("layer.hkb", "sim:gfx950"), ("layer.tile", "sim:gfx950")],
)
def test_the_first_releases_files_still_run(file, device):
    Path("layer.hkb").write_bytes(corpus.first_bundle())
    write("layer.tile", (corpus.VERSION1 / "layer.tile").read_text())
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-2, 3, (rows, 64)) for rows in (45, 32))
    for name, array in {"X": x, "W": w, "Votes": np.zeros(32, "i4")}.items():
        np.save(name, array)
    names = ["X", "W", "P", "Peak", "Votes"]
    hkc("run", file, "--device", device, *(f"{name}={name}.npy" for name in names))
    h = x @ w.T / 2
    np.testing.assert_allclose(np.load("P.npy"), np.exp(h) / np.exp(h).sum(1)[:, None], rtol=1e-4)
    assert (np.load("Peak.npy") == np.maximum.accumulate(h[:, ::-1], 1)).all()
    assert (np.load("Votes.npy") == np.bincount(h[::2].argmax(1), minlength=32)).all()


def test_source_as_people_save_it_compiles_to_the_same_code():
    text = GEMM.read_text()
    saved = {
        "windows.tile": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").rstrip().encode(),
        "notepad.tile": text.encode("utf-16"),
        "a folder/with tabs.tile": text.replace("  ", "\t").encode(),
        "pasted.tile": text.replace("  ", "\xa0\xa0")
        .replace("{\n", "{ // 行列 ماتریس 😀\n")
        .encode(),
        "line\nend \\.tile": text.replace("· Bᵀ", "é").encode("latin-1"),
    }
    os.mkdir("a folder")
    expected = hkc("compile", GEMM, "--target=gfx950").stdout
    for name, contents in saved.items():
        Path(name).write_bytes(contents)
        assert hkc("compile", name, "--target=gfx950").stdout == expected, name


ODD_NAMES = "class threadIdx int __device__ HK_KERNEL hkc_status size_t uint8_t HKC_OK memset"
ODD_NAMES += " device stream NULL hkcLaunch __shared__ _Bool INT32_MAX HkcTensor u32x4 lane"


@pytest.mark.parametrize("target", ["gfx950", "sm_90a"])
def test_names_and_text_stay_text(target):
    names = ODD_NAMES.split()
    source = write(
        'q"\n#error \\\udcff.tile',
        f"kernel template({', '.join(f'{name}: i32[auto]' for name in names)},\n"
        f"                out void: i32[auto]) {{\n"
        f"  grid this in tiles(auto) {{\n"
        f"    let goto = {' + '.join(f'{name}[this]' for name in names)}\n"
        f'    assert(goto >= 0, "*/ %n \\" \\\\ ??/\\n#error")\n'
        f"    void[this] = goto\n"
        f"  }}\n}}\n",
    )
    assert '"kernel": "template"' in hkc("compile", source, "--target", target, "--json").stdout
    if target == "sm_90a":
        return
    assert "check passed" in hkc("run", source, "auto=70", "--device=sim:gfx950", "--check").stdout
    hkc("compile", source, "--target", target, "-o", "1 odd*\n.h")
    for language in ["c", "c++"]:
        options = ["-fsyntax-only", "-Werror", "-I", ROOT / "include", "-x", language]
        subprocess.run([LLVM_TOOLS / "clang", *options, "./1 odd*\n.h"], check=True)


def sparse_file(name, start=b""):
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(1 << 36)
    return name


def bundle_of(body):
    Path("k.hkb").write_bytes(
        b"HKCBNDL\n" + struct.pack("<IIQ", 1, zlib.crc32(body), len(body)) + body
    )
    return "k.hkb"


def kernel(body):
    return write(
        "k.tile", f"kernel k(X: f32[N], out Y: f32[N]) {{ grid i in tiles(N) {{ {body} }} }}"
    )


def compile_words(source, *more):
    return ["compile", source, "--target=gfx950", *more]


def run_words(tensor):
    return ["run", copy_kernel("f32"), "--device=ref", f"X={tensor}"]


def import_chain():
    for i in range(100):
        write(f"{i}.tile", f'import "{i + 1}.tile"')
    return "0.tile"


def padded_calls():
    text = "fn f0(x) { print((x //" + "." * 900_000 + "\n+ 1)) }\n"
    text += "".join(f"fn f{i + 1}(x) {{ f{i}(x); f{i}(x) }}\n" for i in range(30))
    return write("k.tile", text + "kernel k(x: i32) { f30(x) }")


def npy_of_shape(shape):
    header = f"{{'descr': '<f4', 'fortran_order': True, 'shape': {shape}}}".encode()
    Path("x.npy").write_bytes(b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header)
    return "x.npy"


HOSTILE = {
    "endless source": lambda: compile_words("/dev/zero"),
    "huge source": lambda: compile_words(sparse_file("k.tile")),
    "huge import": lambda: compile_words(write("k.tile", f'import "{sparse_file("big.tile")}"')),
    "huge file to format": lambda: ["fmt", sparse_file("k.tile")],
    "deep imports": lambda: compile_words(import_chain()),
    "deep brackets": lambda: compile_words(kernel("Y[i] = " + "(" * 200_000)),
    "deep IR": lambda: compile_words(write("k.mlir", "module attributes {a.b = " + "[" * 200_000)),
    "padded calls": lambda: compile_words(padded_calls()),
    "huge scheduled tile": lambda: compile_words(
        GEMM, "--schedule=tile m = 2048, n = 2048, k = 2048"
    ),
    "huge tensors": lambda: ["run", GEMM, "--device=ref", "M=4000000", "N=4000000", "K=4000000"],
    "endless tensor": lambda: run_words("/dev/zero"),
    "huge shape": lambda: run_words(npy_of_shape((1 << 30, 1 << 30))),
    "huge npy header": lambda: run_words(
        sparse_file("x.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff")
    ),
    "huge table": lambda: run_words(
        sparse_file("x.safetensors", struct.pack("<Q", 1 << 35) + b"{")
    ),
    "huge bundle": lambda: ["run", sparse_file("k.hkb", b"HKCBNDL\n"), "--device=sim:gfx950"],
    "many records": lambda: [
        "run",
        bundle_of(b"\x02\x04\x02\x00\x02\x00" * 4_000_000),
        "--device=sim:gfx950",
    ],
}


# A child's peak memory starts at its parent's, so a small process stands between pytest and hkc.
MEASURED = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_sizes_are_refused_cheaply(name):
    """The limit on processor time only ends a failure; it is several times what any case takes."""
    command = [sys.executable, "-c", MEASURED, HKC, *HOSTILE[name]()]
    done = subprocess.run(command, capture_output=True, check=True)
    status, mebibytes = map(int, done.stdout.split())
    assert status == 1
    assert b"error: " in done.stderr
    assert mebibytes < 900


def test_a_kill_during_a_write_leaves_the_old_file():
    """Past the limit on a file's size, the default action of SIGXFSZ kills the writer."""
    source = write("k.tile", "let  a=1\n" + "// padding\n" * 1000)
    write("k.hip", "kept")

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    for words, name in [(["fmt", source], source), (compile_words(GEMM, "-o", "k.hip"), "k.hip")]:
        before = Path(name).read_text()
        assert subprocess.run([HKC, *words], preexec_fn=limit, capture_output=True).returncode != 0
        assert Path(name).read_text() == before
    assert (
        "No space left"
        in hkc(*compile_words(GEMM, "--emit=hip", "-o", "/dev/full"), status=1).stderr
    )


@pytest.mark.parametrize("body", ["", "grid i in tiles(N) { let x = X[i] }"])
def test_a_kernel_that_does_nothing(body):
    source = write("k.tile", f"kernel k(X: f32[N]) {{ {body} }}")
    assert "ran k" in hkc("run", source, "N=9", "--device=sim:gfx950").stdout


ENDLESS = "kernel spin(inout Y: i32[1]) { var i = Y[0]; while i != 1 { i += 2; Y[0] = i } }"


@pytest.mark.parametrize("device", ["ref", "sim:gfx950"])
def test_an_endless_kernel_meets_its_step_limit(device):
    np.save("y", np.zeros(1, "i4"))
    words = ["run", write("spin.tile", ENDLESS), "--device", device, "Y=y.npy", "--max-steps=9999"]
    error = hkc(*words, status=1).stderr
    assert "spin.tile:1:" in error
    assert "9999" in error


def test_python_can_interrupt_an_endless_kernel():
    script = """if True:
        import os, signal, threading, time, hkc, numpy
        y = numpy.zeros(1, "i4")
        spin = hkc.load("spin.tile").spin
        def interrupt():
            while y[0] == 0:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        # A shell's background jobs inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            spin(y)
        except KeyboardInterrupt:
            y[0] = -9
            spin(y)
            print(y[0])
    """
    write("spin.tile", ENDLESS)
    settings = {
        "PYTHONPATH": str(ROOT / "python"),
        "HKC_BUILD": str(BUILD),
        "HKC_SIM_STEP_LIMIT": "0",
    }
    result = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True
    )
    assert result.stdout == b"1\n", result.stderr
