"""`hkc roofline`: its model against figures worked by hand, and the files that it reads."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from command import EXAMPLES, hkc, write
from safetensors.numpy import save_file


def roofline(*words, chip="h100"):
    return json.loads(hkc("roofline", "--chip", chip, *words, "--json").stdout)


def layers_of(*words):
    return {layer["name"]: layer for layer in roofline(*words)["patterns"][0]["layers"]}


def own_chip(*units, bandwidth=8):
    units = [{"patterns": patterns, "tflops": {"bf16": peak}} for patterns, peak in units]
    description = {"version": 1, "terabytes_per_second": bandwidth, "units": units}
    return write("chip.json", json.dumps(description))


@pytest.mark.parametrize(
    ("pattern", "weight_bytes", "few", "many"),
    [
        ("dense", 33_554_432, 1.00, 1.00),
        ("2:4", 18_874_368, 1.77, 2.00),
        ("2:16", 5_242_880, 6.14, 6.08),
        ("csr --sparsity 7/8", 12_599_300, 2.63, 5.52),
        ("block:32x32 --sparsity 87.5%", 4_203_012, 7.57, 6.17),
    ],
)
def test_one_peak_for_every_pattern(pattern, weight_bytes, few, many):
    for tokens, speedup in [(16, few), (4096, many)]:
        words = ["--shape", "4096x4096", "--tokens", tokens, "--pattern", *pattern.split()]
        result = roofline(*words, chip=own_chip((["csr"], 2500)))
        assert (result["weight_bytes"], round(result["speedup"], 2)) == (weight_bytes, speedup)
        assert roofline(*words, "--ideal", chip=own_chip((["dense"], 2500))) == result


@pytest.mark.parametrize(
    ("pattern", "unit", "speedup"),
    [
        ("2:4", "sparse matrix", 2),
        ("1:2", "sparse matrix", 2),
        ("2:8", "sparse matrix", 2),
        ("4:8", "vector", 2 * 133.8 / 989.4),
        ("csr --sparsity 0.75", "vector", 4 * 133.8 / 989.4),
        ("block:4x4 --sparsity 0.75", "vector", 4 * 133.8 / 989.4),
        ("block:32x16 --sparsity 0.75", "matrix", 4),
    ],
)
def test_a_pattern_runs_on_the_best_unit_that_takes_it(pattern, unit, speedup):
    (layer,) = layers_of(
        "--shape=8192x8192", "--tokens=8192", "--pattern", *pattern.split()
    ).values()
    assert (layer["unit"], layer["bound"]) == (unit, "compute")
    assert layer["speedup"] == pytest.approx(speedup)


@pytest.mark.parametrize(
    ("chip", "terabytes", "teraflops"),
    [
        ("mi300x", 5.3, 1307.4),
        ("mi325x", 6.0, 1307.4),
        ("MI355X", 8.0, 2516.6),
        ("h100", 3.35, 989.4),
        ("h200", 4.8, 989.4),
        # Compute units, gigahertz, and what a unit does in a clock.
        *(
            (chip, terabytes, round(units * gigahertz * flops / 1000, 1))
            for chip, terabytes, units, gigahertz, flops in [
                ("mi210", 1.6, 104, 1.7, 1024),
                ("mi250x", 1.6, 110, 1.7, 1024),
                ("rx7900xtx", 0.96, 96, 2.5, 512),
                ("strix-halo", 0.256, 40, 2.9, 512),
                ("rx9070xt", 0.64, 64, 2.97, 1024),
                ("a100", 2.039, 108, 1.41, 2048),
                ("rtx3090", 0.936, 82, 1.695, 512),
                ("rtx4090", 1.008, 128, 2.52, 512),
                ("rtx5090", 1.792, 170, 2.407, 512),
            ]
        ),
    ],
)
def test_chips_and_their_printed_descriptions(chip, terabytes, teraflops):
    printed = write("chip.json", hkc("roofline", "--chip", chip, "--print-chip").stdout)
    for tokens, seconds in [(1, 2 * 8192 * 8194 / terabytes), (8192, 2 * 8192**3 / teraflops)]:
        words = ["--shape=8192x8192", f"--tokens={tokens}", "--pattern=dense"]
        assert roofline(*words, chip=printed)["seconds"] == pytest.approx(seconds / 1e12)


def test_a_model_of_convolutions():
    words = [EXAMPLES / "sparsity/resnet18.csv", "--pattern=dense"]
    # ResNet-18 has 11,689,512 parameters, of which 10,600 are biases and normalisations.
    assert roofline(*words)["weight_bytes"] == 2 * 11_678_912
    assert roofline(*words, "--batch=2")["flops"] == pytest.approx(2 * 2 * 1.814e9, rel=1e-3)
    table = "name,out,in,kernel,stride,padding,groups,height,width\nc,12,8,3x5,2,0,4,9,21"
    layer = layers_of(write("conv.csv", table), "--pattern=dense")["c"]
    assert (layer["in"], layer["tokens"]) == (2 * 15, 4 * 9)
    assert layer["bytes"] == 2 * (12 * 30 + 8 * 9 * 21 + 12 * 4 * 9)


def test_a_model_sums_times_not_speedups():
    table = "name,out,in,count,prune\na,8192,8192,3,yes\nb,8192,8192,1,no"
    result = roofline(write("model.csv", table), "--tokens=8192", "--pattern=2:4")
    assert result["speedup"] == pytest.approx(4 / 2.5)


def test_a_checkpoint_gives_shapes_and_zeros():
    weight = np.full((32, 64), -0.0, np.float16)
    weight[0, 0] = weight[31, 17] = weight[30, 16] = 2**-24
    tensors = {"l.10.weight": weight, "l.9.weight": np.ones((4, 3, 2, 2), np.float32)}
    save_file({**tensors, "l.bias": np.ones(4), "wte.weight": weight}, "model.safetensors")
    layers = layers_of("model.safetensors", "--tokens=1", "--pattern=block:16x16")
    assert [(name, x["out"], x["in"], x["sparsity"]) for name, x in layers.items()] == [
        ("l.9.weight", 4, 12, 0),
        ("l.10.weight", 32, 64, 0.75),
    ]
    words = ["model.safetensors", "--tokens=1", "--pattern=csr", "--skip=^l", "--type=f8"]
    assert layers_of(*words)["wte.weight"]["weight_bytes"] == 3 * (1 + 4) + 33 * 4


LAYERS = "name,out,in,sparsity\nfc é,4096,1024,0.875\nhead,1000,512,0.5\n"
ACCURACIES = "pattern,sparsity,accuracy\ndense,,0.761\n2:4,,0.7525\ncsr,0.875,0.003\n"
SAVED_LAYERS = {
    "semicolons": "Name;Out;In;Sparsity\r\nfc é;4096;1024;0,875\r\nhead;1000;512;0,5\r\n;;;\r\n",
    "title": 'Our model, v2\n\nIN FEATURES,Layer,OUT,Sparsity\n"1,024",fc é,"4,096",87.5 %\n'
    '512,head,"1,000",50%\n1536,Total,5096',
    "fenced, with a total": f"```csv\n{LAYERS}Total,5096,1536,1.375\n```\n",
    "thousands": "sep=;\nname;out;in;density (%)\nfc é;4.096;1 024;12,5\nhead;1.000;512,00;50",
    "tabs": "\tname\tout\tin\tkept\r\tfc é\t4.096E+03\t1024\t1/8\r\thead\t1000\t512\t.5",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", SAVED_LAYERS)
def test_layers_as_people_save_them(form, encoding):
    Path("saved.csv").write_bytes(SAVED_LAYERS[form].encode(encoding))
    words = ["--tokens=64", "--pattern=csr"]
    assert roofline("saved.csv", *words) == roofline(write("clean.csv", LAYERS), *words)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16-le", 1), ("utf-32", 1)])
def test_an_encoding_is_never_guessed(encoding, line):
    Path("saved.csv").write_bytes(LAYERS.encode(encoding))
    done = hkc("roofline", "--chip=h100", "saved.csv", "--tokens=1", "--pattern=csr", status=1)
    assert f"saved.csv: line {line} is not UTF-8 text; save the file as UTF-8" in done.stderr


@pytest.mark.parametrize(
    "table",
    [
        "Results\nPATTERN;SPARSITY;Top-1\nDense;0%;76,1%\n02:04:00;50%;75,25%\nCSR;87,5%;0,3%",
        'pattern,sparsity,accuracy\ndense,-,76.1\n="2:4",,75.25\nunstructured,87.5,0.3',
    ],
)
def test_accuracies_as_people_save_them(table):
    words = [write("layers.csv", LAYERS), "--tokens=64", "--accuracies"]
    clean = roofline(*words, write("clean.csv", ACCURACIES))
    assert [row["accuracy"] for row in clean["patterns"]] == [0.761, 0.7525, 0.003]
    assert roofline(*words, write("saved.csv", table)) == clean


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "it is empty"),
        ("PK\3\4", "save the sheet as CSV"),
        ("name,out\na,1", "line 1: the header has no column 'in'"),
        ("out,in,inputs\n1,2,3", "'in' and 'inputs' mean the same"),
        ("out,in\n", "no rows below its header"),
        ('out,in\n"1,2', "line 2: a quotation mark is never closed"),
        ("out,in,sparsity\n8,8,0,5", "line 2 has 4 cells, and the header has 3"),
        ("out;in\n\n4.000;8", "line 3: 'out' is '4.000', where the mark may be decimal"),
        ("out,in\n4.5,8", "'4.5', which is not a whole number"),
        ("out,in\n8,-8", "'in' is '-8', and must be from 1"),
        ("out,in,sparsity\n8,8,75\n8,8,0.5", "line 3: 'sparsity' is '0.5', among percentages"),
        ("out,in,sparsity\n8,8,120%", "which is not a share"),
        ("out,in,kernel\n8,8,3", "needs its input's height"),
        ("out,in,groups\n8,8,3", "does not divide"),
    ],
)
def test_a_wrong_table_names_the_cause(table, message):
    words = ["--chip=h100", write("bad.csv", table), "--tokens=1", "--pattern=2:4"]
    assert message in hkc("roofline", *words, status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--tokens=1 --pattern=5:4", 2, "'5:4' is no pattern"),
        ("--tokens=1 --pattern=csr", 2, "with --sparsity"),
        ("--tokens=1 --pattern=csr --sparsity=75", 2, "not a share"),
        ("--tokens=1 --pattern=2:4 --sparsity=0.9", 2, "fix their own"),
        ("--tokens=0 --pattern=2:4", 2, "from 1 to"),
        ("--pattern=2:4", 2, "say with --tokens"),
        ("--tokens=1 --pattern=2:4 --type=f4e2m1", 1, "no unit of H100 runs dense weights"),
    ],
)
def test_a_wrong_command(words, status, message):
    done = hkc("roofline", "--chip=h100", "--shape=8x8", *words.split(), status=status)
    assert message in done.stderr


def test_a_wrong_chip():
    words = ["roofline", "--shape=8x8", "--tokens=1", "--pattern=2:4", "--chip"]
    assert "no unit of the chip runs 2:4" in hkc(*words, own_chip((["dense"], 1)), status=1).stderr
    assert "positive number" in hkc(*words, own_chip((["csr"], 1), bandwidth=0), status=1).stderr
    assert "unknown key 'unit'" in hkc(*words, write("c.json", '{"unit": 1}'), status=1).stderr


def drawn(*words):
    hkc("roofline", "--chip=h100", *words, "--svg=plot.svg")
    root = ElementTree.parse("plot.svg").getroot()
    texts = [text.text for text in root.findall("{*}text")]
    points = [line.get("points").split() for line in root.findall("{*}polyline")]
    return root, texts, [[tuple(map(float, point.split(","))) for point in p] for p in points]


def test_the_picture_has_a_curve_for_each_pattern_and_names_as_text():
    name = "<script>alert('&')</script>"
    layers = write("layers.csv", f"name,out,in\n{name},512,512\nbell\a,512,512")
    table = write("table.csv", ACCURACIES + "csr,0.5,0.7\n1:4,,0.5")
    root, texts, curves = drawn(layers, "--tokens=1", "--accuracies", table)
    assert {name, "bell ", "csr", "N:4", "accuracy %"} <= set(texts)
    assert not root.findall(".//{*}script")
    assert [len(curve) for curve in curves] == [1, 2, 2]
    # Sparser is faster and worse: to the right, and lower down.
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in curves[1:])


def test_measurements_are_drawn_beside_predictions():
    table = write("measured.csv", "pattern,tokens,speed-up\n2:4,4096,1.5x\n2:4,16,1.6")
    words = ["--shape=4096x4096", "--measured", table]
    rows = [(x["measured"], round(x["speedup"], 2)) for x in roofline(*words)["patterns"]]
    assert rows == [(1.5, 2), (1.6, 1.77)]
    _, texts, (measured, predicted) = drawn(*words)
    assert {"2:4, measured", "2:4, predicted"} <= set(texts)
    assert all(m[0] == p[0] and m[1] > p[1] for m, p in zip(measured, predicted, strict=True))


@pytest.mark.parametrize(
    ("picture", "words"),
    [
        ("speedups.svg", "--shape=8192x8192 --measured=h100_speedups.csv"),
        ("distilbert.svg", "distilbert.csv --tokens=128 --accuracies=distilbert_accuracies.csv"),
    ],
)
def test_the_manual_shows_what_its_commands_draw(picture, words):
    done = hkc("roofline", "--chip=h100", *words.split(), "--svg=-", cwd=EXAMPLES / "sparsity")
    assert done.stdout == (EXAMPLES.parent / "docs" / picture).read_text()
