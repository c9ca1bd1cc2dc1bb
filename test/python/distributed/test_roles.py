"""The points that a role skips, and the shares that the scheduler gives to roles."""

import json
import re
from pathlib import Path

import hkc
import numpy as np

# Each role marks the points at which its condition holds.
CONDITIONS = {
    "below": "i < Limit",
    "equal": "Limit == i",
    "scaled": "3 * i - 7 <= Limit",
    "divided": "not (i + 5) / 4 >= Limit",
    "either": "i < 2 or i / 2 < Limit",
    "both": "i < 30 and i > Limit",
    "above": "i > Limit",
    "periodic": "i % 8 < Limit",
}


def test_a_role_skips_only_points_without_work():
    branches = "".join(
        f"if role == {role} and ({condition}) {{ Y[role, i + 9, j] = 1 }}\n"
        for role, condition in CONDITIONS.items()
    )
    Path("k.tile").write_text(f"""kernel k(Limit: i64, inout Y: i32[R, P, 2]) {{
      grid role in roles({", ".join(CONDITIONS)}, looping), i in range(-9, P - 9, 3), j in 2 {{
        {branches}
        if role == looping {{ for step in range(i, Limit, 99) {{ Y[role, step + 9, j] = 1 }} }}
      }}
    }}""")
    kernel = hkc.load("k.tile", device="sim:gfx942").k
    conditions = [text.replace("/", "//") for text in CONDITIONS.values()] + ["i < Limit"]
    for limit in (-20, -3, 0, 1, 6, 7, 40):
        got, expected = np.zeros((2, len(conditions), 50, 2), np.int32)
        kernel(limit, got)
        for role, condition in enumerate(conditions):
            for i in range(-9, 41, 3):
                expected[role, i + 9] = eval(condition, {"i": i, "Limit": limit})
        np.testing.assert_array_equal(got, expected, f"Limit = {limit}")


RELAY = """
kernel k(A: bf16[M, K], B: bf16[N, K], inout Y: symmetric bf16[M, N], out C: bf16[M, N]) {
  grid role in roles(send, multiply), m in tiles(M, size = 64), n in tiles(N, size = 64) {
    if role == send {
      Y.on((rank() + 1) % ranks())[m, n] = bf16[m, n](1)
    } else {
      var acc = f32[m, n](0)
      for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) }
      C[m, n] = bf16(acc)
    }
  }
}"""


def schedule_of(command, *options):
    Path("k.tile").write_text(RELAY)
    return command("compile", "k.tile", "--target=gfx942", "--emit=schedule", *options).stdout


def test_senders_get_less_beside_more_arithmetic(command):
    def senders(depth):
        text = schedule_of(command, "-DM=4096", "-DN=4096", f"-DK={depth}")
        send, multiply = map(int, re.search(r"share send = (\d+), multiply = (\d+)", text).groups())
        return send / (send + multiply)

    assert senders(1 << 16) < 0.05 < senders(64)


def test_a_directive_gives_the_shares(command):
    shares = "share send = 1, multiply = 3"
    assert shares in schedule_of(command, "--schedule", shares)


def test_push_beats_bulk_with_no_schedule(command, examples):
    def seconds(kernel):
        file, sizes = examples / "all_gather_gemm.tile", ["-DM=512", "-DN=2048", "-DS=1024"]
        options = ["--kernel", kernel, "--chip=mi300x", "--ranks=2", "--json"]
        return json.loads(command("profile", file, *sizes, *options).stdout)["estimated_seconds"]

    assert seconds("bulk") > 1.1 * seconds("push")
