"""`hkc explain`, and its page in headless Chromium."""

import html
import json
import math
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command import EXAMPLES, GEMM, hkc, write

BROWSER = shutil.which("chromium-headless-shell") or shutil.which("chromium")

# Uses every control as a reader would, and leaves what it saw in the page.
VISIT = """<script>
const seen = {state: document.body.dataset.state, title: document.title, painted: {}, marked: {}};
for (const section of document.querySelectorAll("section"))
  seen.painted[section.id] = [...section.querySelectorAll("canvas")].some((canvas) =>
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean));
seen.painted.roofline ||= !!document.querySelector("#roofline img")?.src.includes("polyline");
seen.text = document.querySelector("main").textContent;
const all = (selector) => [...document.querySelectorAll(selector)];
all("#source .linked").find((line) => line.textContent.includes(CLICK)).click();
for (const id of ["source", "emitted", "assembly"])
  seen.marked[id] = all(`#${id} .chosen`).map((line) => line.textContent).join("\\n");
const use = (scope) => {
  for (const select of document.querySelectorAll(`${scope} select`))
    for (const option of select.options) {
      select.value = option.value;
      select.dispatchEvent(new Event("change"));
      for (const canvas of document.querySelectorAll("canvas"))
        canvas.onmousemove({offsetX: 140, offsetY: 3, clientX: 0, clientY: 0});
    }
};
use("main");
use("header");
document.body.replaceChildren(document.createElement("pre"));
document.body.firstChild.textContent = JSON.stringify(seen);
</script>"""


def explain(*words):
    hkc("explain", *words, "-o", "page.html")
    page = Path("page.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def visit(click):
    if not BROWSER:
        pytest.skip("there is no Chromium")
    page = Path("page.html").read_text()
    assert not re.search(r"\b(src|href)=\"(?!data:)|url\(|@import", page)
    visited = Path(write("visited.html", page + VISIT.replace("CLICK", json.dumps(click))))
    # No name resolves, and the page's own policy makes any request a console error.
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    options += ["--enable-logging=stderr", "--user-data-dir=profile", "--window-size=1500,1000"]
    command = [BROWSER, *options, "--dump-dom", visited.absolute().as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.findall(r".*CONSOLE.*", result.stderr)
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", result.stdout)[1]))
    assert seen["state"] == "drawn"
    return seen


FIGURES = ["layouts", "banks", "grid", "timeline", "roofline"]


def test_gemm():
    data = explain(GEMM, "M=2048", "N=4096", "K=256", "--schedule", "loop k: overlap = interleave")
    (kernel,) = data["kernels"]
    reasons = {choice["directive"].split(" =")[0]: choice["reason"] for choice in kernel["choices"]}
    assert all(reasons.values())
    assert "schedule asks" in reasons["loop k: overlap"]
    assert "cache lines" in reasons["tile k"]

    # The points are a permutation, and a chiplet's first ones lie in one window.
    grid = kernel["grid"]
    points = list(zip(*grid["indices"], strict=True))
    rows, columns = grid["counts"]
    assert sorted(points) == [(m, n) for m in range(rows) for n in range(columns)]

    # The conflicts that the page claims are those of its own addresses, and the simulator agrees.
    for access in (access for buffer in kernel["buffers"] for access in buffer["accesses"]):
        for offsets, degree in zip(access["offsets"], access["degrees"], strict=True):
            words = {(offset + byte) // 4 for offset in offsets for byte in range(access["bytes"])}
            banks = [word % access["banks"] for word in words]
            assert max(map(banks.count, banks)) == degree
        assert access["degrees"][0] > access["degrees"][1] == 1
    assert data["profile"]["lds_conflict_cycles"] == 0

    # The launch stands under the roof, where the logarithms of its figures put it.
    (launch,) = data["profile"]["launches"]
    (foot, ridge, _), (own,) = (
        [[float(number) for number in point.split(",")] for point in line.get("points").split()]
        for line in ElementTree.fromstring(launch["roofline_svg"]).findall("{*}polyline")
    )
    slope = (ridge[1] - foot[1]) / (ridge[0] - foot[0])
    balance = launch["peak_tflops"] * 1e12 / launch["peak_hbm_bytes_per_second"]
    across = math.log(launch["flops"] / launch["hbm_bytes"] / balance)
    up = math.log(launch["estimated_tflops"] / launch["peak_tflops"])
    assert own[1] > ridge[1]
    assert own[0] - ridge[0] == pytest.approx((own[1] - ridge[1]) / slope * across / up, abs=1)

    seen = visit("dot[k]")
    assert all(seen["painted"][figure] for figure in FIGURES)
    assert "mfma" in seen["marked"]["emitted"]
    assert "v_mfma" in seen["marked"]["assembly"]
    assert "v_mfma" not in visit("grid m")["marked"]["assembly"]


@pytest.mark.parametrize(("heads", "tiles"), [(111, 11), (97, 32), (60, 3)])
def test_causal_tiles_are_shared_evenly(heads, tiles):
    sizes = ["B=1", f"S={tiles * 128}", f"H={heads}", "HKV=1"]
    schedule = ["--target=sm_90a", "--schedule", "tile i = 128; grid: persistent = 1"]
    (kernel,) = explain(EXAMPLES / "attention.tile", "-DD=64", *sizes, *schedule)["kernels"]
    grid = kernel["grid"]
    points = list(zip(*grid["indices"], strict=True))
    assert sorted(points) == [(0, h, i) for h in range(heads) for i in range(tiles)]
    workgroups = grid["residents"]
    steps = [sum(i + 1 for _, _, i in points[own::workgroups]) for own in range(workgroups)]
    assert max(steps) <= sum(steps) / workgroups + max(tiles / 4, 2)


def test_attention():
    explain(EXAMPLES / "attention.tile", "-DD=64", "B=1", "S=1024", "H=8", "HKV=2", "--chip=mi300x")
    seen = visit("softmax[j]")
    assert all(seen["painted"][figure] for figure in FIGURES)
    assert "v_exp" in seen["marked"]["assembly"]
    assert "fn softmax" in seen["text"]


def test_a_distributed_product():
    source = EXAMPLES / "distributed/all_gather_gemm.tile"
    explain(source, "--kernel=pull", "M=256", "N=512", "S=128", "--ranks=2")
    seen = visit("dot")
    assert all(seen["painted"][figure] for figure in FIGURES)
    assert "v_mfma" in seen["marked"]["assembly"]


def test_a_distributed_program_with_roles():
    data = explain(EXAMPLES / "distributed/all_reduce.tile", "T=64", "N=1024", "--ranks=2")
    assert data["sizes"] == [["T", 64], ["N", 1024]]
    seen = visit("signal_all(")
    assert all(seen["painted"][figure] for figure in ["layouts", "timeline", "roofline"])
    assert "no tile in shared memory" in seen["text"]
    assert "do not say which workgroup takes which point" in seen["text"]
    assert "atomic" in seen["marked"]["assembly"]


def test_without_sizes_and_with_markup_in_names():
    name = '<img src=x onerror="console.error(1)">\n\udcff.tile'
    comment = "// </script><script>console.error(2)</script> <!-- /*script*/ &amp;"
    kernels = (
        "kernel add(X: f32[N], out Y: f32[N]) {\n grid n in tiles(N) {\n Y[n] = X[n] + 1\n }\n}"
    )
    write(name, f"{comment}\n{kernels}\nprogram p(X: f32[N], out Y: f32[N]) {{ add(X, Y) }}\n")
    assert "add N=INT" in explain(name, "--target=sm_90a")["no_estimate"]
    seen = visit("Y[n] =")
    assert comment in seen["text"]
    assert "<img src=x" in seen["text"]
    assert "+ 1" in seen["marked"]["emitted"]


def test_wrong_command_lines():
    assert "not sm_90a" in hkc("explain", GEMM, "--chip=mi300x", "--target=sm_90a", status=2).stderr
    source = shutil.copy(GEMM, ".")
    assert "replace the source" in hkc("explain", source, "-o", source, status=2).stderr
