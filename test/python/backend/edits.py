"""Small random edits to the IR between passes. Each must end in a result or an error."""

import argparse
import os
import random
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
OPT = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve() / "bin/hkc-opt"
TIME_LIMIT_SECONDS = 60
TARGETS = ["gfx942", "gfx950", "sm_90a"]
PROGRAMS = [
    ["gemm.tile"],
    ["gemm.tile", "--schedule=tile m = 128; loop k: overlap = interleave, stages = 2"],
    ["attention.tile", "-DD=64"],
    ["attention_backward.tile", "-DD=64", "-DCAUSAL=0"],
    ["gemm_2_4.tile", "--kernel=gemm_2_4"],
    ["gemm_mxfp4.tile"],
    ["softmax.tile", "--kernel=softmax_rows", "-DN=1024"],
    ["transpose.tile"],
    ["split_k_atomic.tile"],
    ["paged_decode.tile", "-DG=4", "-DD=64", "-DP=16"],
    ["linear_recurrence.tile"],
    ["distributed/all_gather.tile"],
]
NUMBER = r"(?<![\w%#.$])-?\d+(?![\w.])"
# Things of which one can stand for another.
KINDS = [
    r"%[\w#]+",
    r"#layout\d*",
    r'"\w*"',
    r"(?<=[\[ ])[a-z_]+(?=[:,\]])",
    r"\b(?:u?i\d+|b?f\d+)\b",
    r"\b(?:block|tile|wave)\.\w+(?= )",
    r"(?<=tile\.map )\w+",
    r"\b(?:true|false)\b",
]


def run(*words, text=None):
    return subprocess.run(
        [OPT, *words],
        input=text,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIME_LIMIT_SECONDS,
        check=False,
    )


@cache
def passes():
    listing = run("--hkc-pipeline=stop-after=?", text="").stderr
    return re.search(r"in this order: (.*)", listing)[1].split(", ")


@cache
def ir_after(program, target, name):
    file, *options = PROGRAMS[program]
    pipeline = f"--hkc-pipeline=target={target} stop-after={name}"
    done = run(ROOT / "examples" / file, *options, pipeline)
    assert done.returncode == 0, done.stderr
    return done.stdout


def replace_one(text, pattern, rng, new):
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    match = rng.choice(found)
    return text[: match.start()] + new(match) + text[match.end() :]


def other_number(match, rng):
    n = int(match[0])
    return str(rng.choice([0, 1, -1, n + 1, n - 1, n * 2, n // 2, 3, 1 << 20, (1 << 63) - 1]))


def edit(text, rng):
    lines = text.splitlines(keepends=True)
    # Most ops are arithmetic, and most faults lie elsewhere.
    weights = [1 if re.search(r"tile\.(map|constant)", line) else 6 for line in lines]
    at = rng.choices(range(len(lines)), weights)[0]
    line, way = lines[at], rng.randrange(10)
    if way == 0:
        del lines[at]
    elif way == 1:
        lines.insert(at, re.sub(r"^( *)%\w+", r"\1%again", line))
    elif way == 2:
        lines.insert(max(0, at + rng.choice([-8, -2, -1, 1, 2, 8])), lines.pop(at))
    elif way in (3, 4):
        lines[at] = replace_one(line, NUMBER, rng, lambda match: other_number(match, rng))
    elif way == 5:
        field = r"(?<=[{<])[\w.]+( = [^,<>{}\[\]]+)?(, |(?=[}>]))|, [\w.]+( = [^,<>{}\[\]]+)?"
        lines[at] = replace_one(line, field, rng, lambda _: "")
    else:
        kind = KINDS[0] if way == 6 else rng.choice(KINDS)
        pool = re.findall(kind, "".join(lines[max(0, at - 30) : at + 1]))
        if pool:
            lines[at] = replace_one(line, kind, rng, lambda _: rng.choice(pool))
    return "".join(lines)


def make(seed):
    """Edited IR, and the pass that it follows."""
    rng = random.Random(seed)
    name = rng.choice(passes()[1:])
    original = text = ir_after(rng.randrange(len(PROGRAMS)), rng.choice(TARGETS), name)
    while text == original:
        text = edit(original, rng)
    return text, name


def outcome(seed):
    """Gives "result" or "error", or else says what went wrong."""
    text, name = make(seed)
    try:
        done = run(f"--hkc-pipeline=start-after={name}", text=text)
    except subprocess.TimeoutExpired:
        return f"seed {seed} hangs after {name}"
    if done.returncode == 0:
        return "result"
    if done.returncode == 1 and re.search(r":\d+:\d+: error: ", done.stderr):
        return "error"
    return f"seed {seed} ends with status {done.returncode} after {name}:\n{done.stderr[:2000]}"


def outcomes(seeds, jobs):
    with ThreadPoolExecutor(jobs) as pool:
        return Counter(pool.map(outcome, seeds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", help="such as 0:2000; one seed alone prints its IR")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if ":" not in options.seeds:
        text, name = make(int(options.seeds))
        print(f"// hkc-opt --hkc-pipeline=start-after={name}\n{text}")
        return 0
    counts = outcomes(range(*map(int, options.seeds.split(":"))), options.jobs)
    results, errors = counts.pop("result", 0), counts.pop("error", 0)
    print(*counts, f"{results} results, {errors} errors, {len(counts)} crashes or hangs", sep="\n")
    return int(bool(counts))


if __name__ == "__main__":
    sys.exit(main())
