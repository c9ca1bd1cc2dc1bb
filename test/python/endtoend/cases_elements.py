"""Elements of a tile: setting them, and reading them at other coordinates whatever its size."""

import numpy as np

from .case import Data, cases

SET = """kernel set(X: f32[6, 40], V: f32[40], Cols: i32[6], out Y: f32[6, 40], row: i32) {
  axis i = 6
  axis j = 40
  var x = X[i, j]
  x[i = row] = V[j]
  x[i = 2, j = 39] += 100
  x[i = row + 1] *= 2
  x[j = Cols[i]] = -1
  x[i = 6] = 77
  Y[i, j] = x
}"""


@cases(SET, {"row": 3}, long=[{"row": -1}])
def set_elements(make, row):
    x, v, cols = make.small("f32", 6, 40), make.small("f32", 40), np.int32([0, 5, 39, 40, -1, 7])
    y = x.copy()
    if row >= 0:
        y[row] = v
    y[2, 39] += 100
    y[row + 1] *= 2
    y[[0, 1, 2, 5], [0, 5, 39, 7]] = -1
    return Data({"X": x, "V": v, "Cols": cols, "row": row}, {"Y": y})


HISTOGRAM = """kernel histogram(X: i32[R, N], W: $kind[R, N], out H: $kind[R, $bins]) {
  grid r in R {
    axis b = $bins
    var h = $kind[b](1)
    for i in tiles(N) { h[b = X[r, i]] += W[r, i] }
    H[r, b] = h
  }
}"""
COUNTS = """kernel counts(X: i32[R, 1000], Y: i32[R, 1000], out H: i32[R, 12, 20]) {
  grid r in R {
    axis i = 1000
    axis a = 12
    axis b = 20
    var h = i32[a, b](0)
    h[a = X[r, i], b = Y[r, i]] += 1
    h[a = 0, b = 0] -= Y[r, i]
    H[r, a, b] = h
  }
}"""


@cases(HISTOGRAM, {"kind": "f32", "bins": 50}, {"kind": "i8", "bins": 3})
def histogram_in_a_tile(make, kind, bins):
    x = make.small("i32", 2, 1500, low=-2, high=bins + 1)
    w = make.small(kind, 2, 1500, low=0, high=5)
    h = 1 + ((x[..., None] == np.arange(bins)) * w[..., None].astype(np.int64)).sum(1)
    return Data({"X": x, "W": w}, {"H": h.astype(w.dtype)})


@cases(COUNTS)
def histogram_of_pairs(make):
    x, y = (make.small("i32", 2, 1000, low=-1, high=top) for top in (12, 20))
    edges = [np.arange(top + 1) - 0.5 for top in (12, 20)]
    h = np.int32([np.histogram2d(a, b, edges)[0] for a, b in zip(x, y, strict=True)])
    h[:, 0, 0] -= y.sum(1)
    return Data({"X": x, "Y": y}, {"H": h})


SCATTER = """kernel scatter(V: $kind[R, $n], Place: i32[R, $n], out Y: $kind[R, $n]) {
  grid r in tiles(R) {
    axis i = $n
    var y = $kind[r, i](9)
    y[i = Place[r, i]] = V[r, i]
    Y[r, i] = y
  }
}"""


@cases(SCATTER, {"kind": "bf16", "n": 24}, {"kind": "f32", "n": 500})
def scatter_in_a_tile(make, kind, n):
    v, place = make.normal(kind, 5, n), make.small("i32", 5, n, low=-1, high=n)
    y = np.full_like(v, 9)
    for r, i in np.argwhere((place >= 0) & (place < n)):
        y[r, place[r, i]] = v[r, i]
    return Data({"V": v, "Place": place}, {"Y": y})


@cases("""kernel last(V: i32[5, 7], Place: i32[5, 7], out Y: i32[16]) {
  axis q = 5
  axis p = 7
  axis j = 16
  var y = i32[j](-1)
  y[j = Place[q, p]] = V[q, p]
  Y[j] = y
}""")
def scatter_from_two_axes(make):
    v, place = np.arange(35, dtype=np.int32), make.small("i32", 35, low=0, high=15)
    y = np.full(16, -1, np.int32)
    np.maximum.at(y, place, v)
    return Data({"V": v.reshape(5, 7), "Place": place.reshape(5, 7)}, {"Y": y})


@cases("""kernel swap(X: i32[N], out Y: i32[N]) {
  grid i in tiles(N) {
    var y = i32[i](-1)
    y[i = i ^ 1] = X[i]
    Y[i] = y
  }
}""")
def scatter_along_an_open_axis(make):
    x = make.small("i32", 601, low=0, high=99)
    return Data({"X": x}, {"Y": np.append(x, np.int32(-1))[np.arange(601) ^ 1]})


# The tile takes 72 KiB, which is more than gfx942 has, or 288 KiB, which is more than any chip has.
LARGE = """kernel large(A: f64[$n, $n], Place: i32[$n, $n], out Y: f64[$n, $n], rows: i32) {
  axis i = $n
  axis j = $n
  var a = A[i, j] + 1
  $body
  Y[i, j] = a
}"""


def large(body, expected, long=({"n": 192},)):
    def build(make, n):
        a, place = make.small("f64", n, n), make.small("i32", n, n, low=-1, high=n)
        return Data({"A": a, "Place": place, "rows": 3}, {"Y": expected(a + 1, place)})

    build.__name__ = f"large_tile_{expected.__name__}"
    cases(LARGE.replace("$body", body), {"n": 96}, long=long)(build)


def rows(a, _):
    for s in range(3):
        a = a - a[s] + a[:, s + 1, None] + a[s, 5]
    return a


def gather(a, place):
    return np.take_along_axis(np.pad(a, ((0, 1), (0, 0))), place, 0)


def shift(a, _):
    return a + np.pad(a, ((1, 0), (0, 2)))[:-1, 2:]


def transpose(a, _):
    return a - 2 * a.T


def scan(a, _):
    return np.maximum.accumulate(a, 0)


large("for s in rows { a = a - a[i = s] + a[j = s + 1] + a[i = s, j = 5] }", rows)
large("a = a[i = Place[i, j]]", gather)
large("a += a[i = i - 1, j = j + 2]", shift)
large("a -= 2 * a[i = j, j = i]", transpose)
large("a = scan[i](max, a)", scan)


@cases("""kernel reload(X: bf16[R, N], out Y: f32[R, N], out Z: bf16[R]) {
  grid r in tiles(R), i in tiles(N, size = 64) {
    let x = X[r, i]
    Y[r, i] = f32(x)[i = i + 1] - x[i = i - 3]
    if i.begin == 64 { Z[r] = x[i = 70] }
  }
}""")
def reindex_of_a_load(make):
    x = make.small("bf16", 9, 150)
    tiles = np.split(x.astype(np.float32), [64, 128], 1)
    y = [np.pad(t, ((0, 0), (0, 1)))[:, 1:] - np.pad(t, ((0, 0), (3, 0)))[:, :-3] for t in tiles]
    return Data({"X": x}, {"Y": np.hstack(y), "Z": x[:, 70]})


@cases("""kernel row(A: f64[2, 16384], out Y: f64[2, 16384], s: i32) {
  axis i = 2
  axis j = 16384
  let a = A[i, j] + 1
  Y[i, j] = a - a[i = s]
}""")
def large_row(make):
    a = make.small("f64", 2, 16384)
    return Data({"A": a, "s": 1}, {"Y": a - a[1]})


@cases("""kernel turn(A: f16[256, 32], V: f16[256, 32], out Y: f32[256, 32]) {
  axis i = 256
  axis j = 256
  axis k = 32
  let s = f16(dot[k](A[i, k], V[j, k]))
  axis d = 32
  Y[j, d] = dot[i](s, V[i, d]) + dot[j](s[j = (j + 3) % 256], V[j, d])[i = j]
}""")
def large_tile_between_dots(make):
    a, v = make.small("f16", 256, 32), make.small("f16", 256, 32)
    s = np.float32(a) @ np.float32(v).T
    return Data({"A": a, "V": v}, {"Y": (s.T + np.roll(s, -3, 1)) @ np.float32(v)})
