"""Kernels, each beside the same function in PyTorch. `R` is the float type that a test picks."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F

HEADER = """import "std/activation.tile"
import "std/math.tile"
import "std/norm.tile"
import "std/softmax.tile"
"""


@dataclass
class Case:
    source: str
    reference: Callable
    shapes: tuple
    """A shape for each random input, or the input itself."""


CASES = {}


def case(name, source, reference, *shapes):
    CASES[name] = Case(source, reference, shapes)


def pointwise(name, formula, reference):
    source = f"""kernel f(X: R[N], Y: R[N], out Z: R[N]) {{
      grid i in tiles(N) {{ let x = X[i]; let y = Y[i]; Z[i] = {formula} }}
    }}"""
    case(name, source, reference, (7,), (7,))


def rows(name, body, reference, result="T, N"):
    source = f"""kernel f(X: R[T, N], W: R[N], out Y: R[{result}]) {{
      grid t in tiles(T) {{
        axis n = N
        let x = X[t, n]
        {body}
      }}
    }}"""
    case(name, source, reference, (3, 5), (5,))


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


pointwise(
    "arithmetic",
    "x * y - x / (2 + y * y) + abs(x) + max(x, y) - min(x, 0.25) + x % (1 + y * y) - floor(y)",
    lambda x, y: (
        x * y
        - x / (2 + y * y)
        + x.abs()
        + x.max(y)
        - x.clamp(max=0.25)
        + x % (1 + y * y)
        - y.floor()
    ),
)
pointwise(
    "functions",
    "exp(x) * exp2(y) + expm1(x) + tanh(y) * sigmoid(x) + erf(x) - erfc(y) + sin(x) * cos(y)",
    lambda x, y: (
        x.exp() * y.exp2()
        + x.expm1()
        + y.tanh() * x.sigmoid()
        + x.erf()
        - y.erfc()
        + x.sin() * y.cos()
    ),
)
pointwise(
    "logarithms",
    "log(1 + x * x) + log2(2 + y * y) + log1p(x * x) + sqrt(1 + y * y) * rsqrt(2 + x * x)",
    lambda x, y: (
        2 * (x * x).log1p() + (2 + y * y).log2() + (1 + y * y).sqrt() * (2 + x * x).rsqrt()
    ),
)
pointwise(
    "activations",
    "swiglu(x, y) + gelu(x) + gelu_tanh(y) + relu(x) + softplus(y)",
    lambda x, y: (
        F.silu(x) * y + F.gelu(x) + F.gelu(y, approximate="tanh") + x.relu() + F.softplus(y)
    ),
)
pointwise(
    "library",
    "pow(1 + x * x, y) + atan2(x, y) + asinh(x) * tan(y / 4)",
    lambda x, y: (1 + x * x) ** y + x.atan2(y) + x.asinh() * (y / 4).tan(),
)
pointwise(
    "untaken_side",
    "where(x > 0, sqrt(x), y)",
    lambda x, y: torch.where(x > 0, x.abs().sqrt(), y),
)
rows("softmax", "Y[t, n] = softmax[n](x * W[n])", lambda x, w: (x * w).softmax(1))
rows("logsumexp", "Y[t] = logsumexp[n](x + W[n])", lambda x, w: (x + w).logsumexp(1), "T")
rows(
    "log_softmax",
    "Y[t, n] = W[n] * (x - logsumexp[n](x))",
    lambda x, w: w * x.log_softmax(1),
)
rows(
    "layer_norm",
    "Y[t, n] = layer_norm[n](x, 1e-5) * W[n]",
    lambda x, w: F.layer_norm(x, w.shape, w),
)
rows(
    "rms_norm",
    "Y[t, n] = rms_norm[n](x, 1e-5) * W[n]",
    lambda x, w: F.rms_norm(x, w.shape, w, eps=1e-5),
)
rows(
    "extremes",
    "Y[t] = max[n](x * W[n]) * min[n](x) + max[n](layer_norm[n](x, 1e-5) + W[n])",
    lambda x, w: (x * w).amax(1) * x.amin(1) + (F.layer_norm(x, w.shape) + w).amax(1),
    "T",
)
rows(
    "maximum_that_stays",
    "let top = max[n](x); Y[t] = top * sum[n](exp(x - top) * W[n])",
    lambda x, w: x.amax(1) * ((x - x.amax(1, keepdim=True)).exp() * w).sum(1),
    "T",
)
rows(
    "sums_both_ways",
    "Y[t, n] = cumsum[n](x * W[n]) * cumsum[n](x, reverse = true)",
    lambda x, w: (x * w).cumsum(1) * x.flip(1).cumsum(1).flip(1),
)
rows(
    "products",
    "Y[t, n] = cumprod[n](x) + prod[n](x + W[n])",
    lambda x, w: x.cumprod(1) + (x + w).prod(1, keepdim=True),
)
rows("sort", "Y[t, n] = sort[n](x) * W[n]", lambda x, w: x.sort(1).values * w)
rows(
    "moved_sums",
    "let s = cumsum[n](x); Y[t, n] = s[n = n + 1] * W[n] + s[n = n * n % N] + s[n = N - 1 - n]",
    lambda x, w: (
        F.pad(x.cumsum(1)[:, 1:], (0, 1)) * w
        + x.cumsum(1)[:, torch.arange(len(w)) ** 2 % len(w)]
        + x.cumsum(1).flip(1)
    ),
)
rows(
    "top_two",
    "axis r = 2; let best, _ = topk[n](x * W[n], r); Y[t, r] = best * best",
    lambda x, w: (x * w).topk(2).values ** 2,
    "T, 2",
)
rows(
    "branches",
    """var y = x
    if N > 3 { y = y * W[n] }
    if T > 2 { Y[t, n] = y * y } else { Y[t, n] = y }""",
    lambda x, w: (x * w) ** 2,
)
rows(
    "counted_while",
    """var y = x
    var reach = 1
    while reach < N { y = tanh(y) + W[n]; reach *= 2 }
    Y[t, n] = y""",
    lambda x, w: ((x.tanh() + w).tanh() + w).tanh() + w,
)
rows(
    "overwritten",
    "Y[t, n] = x * W[n]; Y[t, 1] = sum[n](x); Y[t, n] = Y[t, n] * x",
    lambda x, w: (x * w).index_copy(1, torch.tensor([1]), x.sum(1, keepdim=True)) * x,
)
case(
    "gemm",
    """kernel f(A: R[L, M, K], B: R[N, K], Bias: R[N], out C: R[L, M, N]) {
      grid l in L, m in tiles(M), n in tiles(N) {
        var acc = R[m, n](0)
        for k in tiles(K) { acc += dot[k](A[l, m, k], B[n, k]) }
        C[l, m, n] = silu(acc + Bias[n])
      }
    }""",
    lambda a, b, bias: F.silu(F.linear(a, b, bias)),
    (2, 3, 4),
    (2, 4),
    (2,),
)
case(
    "gated_mlp",
    """kernel f(X: R[T, K], Gate: R[F, K], Up: R[F, K], Down: R[K, F], out Y: R[T, K]) {
      grid t in tiles(T) {
        axis k = K
        axis f = F
        let x = rms_norm[k](X[t, k], 1e-5)
        Y[t, k] = X[t, k] + dot[f](swiglu(dot[k](x, Gate[f, k]), dot[k](x, Up[f, k])), Down[k, f])
      }
    }""",
    lambda x, g, u, d: x + (F.silu((h := F.rms_norm(x, (3,), eps=1e-5)) @ g.T) * (h @ u.T)) @ d.T,
    (2, 3),
    (4, 3),
    (4, 3),
    (3, 4),
)
case(
    "loss",
    """kernel f(X: R[T, K], W: R[V, K], Label: i32[T], out Loss: R[T]) {
      grid t in tiles(T) {
        axis v = V
        axis k = K
        let logits = dot[k](X[t, k], W[v, k])
        Loss[t] = logsumexp[v](logits) - sum[v](where(v == Label[t], logits, 0))
      }
    }""",
    lambda x, w, label: F.cross_entropy(x @ w.T, label.long(), reduction="none"),
    (3, 2),
    (4, 2),
    ints(3, 0, 3),
)


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k[None], v[None], is_causal=True, scale=1)


ATTENTION = """kernel f<D>(Q: R[H, S, D], K: R[S, D], V: R[S, D], out O: R[H, S, D]) {
  grid h in H, i in tiles(S) {
    axis d = D
    %s
  }
}"""
case(
    "attention",
    ATTENTION
    % """axis j = S
    O[h, i, d] = dot[j](softmax[j](where(j <= i, dot[d](Q[h, i, d], K[j, d]), -inf)), V[j, d])""",
    causal,
    (2, 3, 2),
    (3, 2),
    (3, 2),
)
case(
    "attention_in_a_loop",
    ATTENTION
    % """var peak = R[i](-inf)
    var total = R[i](0)
    var acc = R[i, d](0)
    for j in tiles(i.end) {
      attention_step[j](where(j <= i, dot[d](Q[h, i, d], K[j, d]), -inf), V[j, d], peak, total, acc)
    }
    O[h, i, d] = softmax_finish(acc, total)""",
    causal,
    (2, 3, 2),
    (3, 2),
    (3, 2),
)
case(
    "embedding",
    """kernel f(Table: R[V, D], Ids: i32[T], out Y: R[T, D]) {
      grid t in tiles(T), d in tiles(D) { Y[t, d] = Table[Ids[t], d] * Table[0, d] }
    }""",
    lambda table, ids: table[ids.long()] * table[0],
    (4, 3),
    ints(2, 0, 2, 2, 1),
)
case(
    "rotation",
    """kernel f(X: R[T, 2 * F], Angle: R[T], out Y: R[T, 2 * F]) {
      grid t in T, f in tiles(F) {
        let a, b, c, s = X[t, f], X[t, F + f], cos(Angle[t]), sin(Angle[t])
        Y[t, 2 * f], Y[t, 2 * f + 1] = a * c - b * s, a * s + b * c
      }
    }""",
    lambda x, angle: torch.view_as_real(
        torch.complex(*x.chunk(2, 1)) * torch.polar(torch.ones_like(angle), angle)[:, None]
    ).flatten(1),
    (2, 6),
    (2,),
)
case(
    "convolution",
    """kernel f(X: R[L, C], W: R[3, O, C], out Y: R[L, O]) {
      grid l in tiles(L), o in tiles(O) {
        var acc = R[l, o](0)
        for tap in 3 {
          for c in tiles(C) { acc += dot[c](X[l + tap - 1, c], W[tap, o, c]) }
        }
        Y[l, o] = acc
      }
    }""",
    lambda x, w: F.conv1d(x.T, w.permute(1, 2, 0), padding=1).T,
    (4, 2),
    (3, 2, 2),
)


def recurrence(a, b, cell=lambda h, a, b: a * h + b):
    state, states = torch.zeros_like(a[0]), []
    for own in zip(a, b, strict=True):
        states.append(state := cell(state, *own))
    return torch.stack(states)


case(
    "scanned_recurrence",
    """fn compose(a0, b0, a1, b1) { return a0 * a1, b0 * a1 + b1 }
    kernel f(A: R[T, C], B: R[T, C], out H: R[T, C]) {
      grid c in tiles(C) {
        axis t = T
        let _, h = scan[t](compose, A[t, c], B[t, c])
        H[t, c] = h
      }
    }""",
    recurrence,
    (5, 2),
    (5, 2),
)
case(
    "stepped_recurrence",
    """kernel f(A: R[T, C], B: R[T, C], out H: R[T, C]) {
      grid c in tiles(C) {
        var h = R[c](0)
        for t in T { h = tanh(A[t, c] * h + B[t, c]); H[t, c] = h }
      }
    }""",
    lambda a, b: recurrence(a, b, lambda h, a, b: (a * h + b).tanh()),
    (5, 2),
    (5, 2),
)
case(
    "chunks_of_a_loaded_length",
    """kernel f(X: R[N], Length: i32[1], out Y: R[1]) {
      var h = R(1)
      for n in tiles(Length[0], size = 2) { h = sin(h + sum[n](X[n] * h)) }
      Y[0] = h
    }""",
    lambda x, _: functools.reduce(lambda h, own: (h + own.sum() * h).sin(), x[:5].split(2), 1)[
        None
    ],
    (6,),
    ints(5),
)
case(
    "stored_by_many",
    """kernel f(X: R[T, N], out Y: R[N]) {
      grid t in T, n in tiles(N) { Y[n] = X[0, n] * X[1, n] }
    }""",
    lambda x: x[0] * x[1],
    (3, 4),
)
case(
    "extern",
    """extern fn cube(x: R) -> R {
      source "__attribute__((device)) REAL cube(REAL x) { return x * x * x; }"
      ref x * x * x
    }
    kernel f(X: R[N], out Y: R[N]) { grid i in tiles(N) { Y[i] = cube(X[i]) * X[i] } }""",
    lambda x: x**4,
    (4,),
)
STEPS = """
kernel layer(X: R[T, N], W: R[N, N], out Y: R[T, N]) {
  grid t in tiles(T), o in tiles(N) { axis n = N; Y[t, o] = tanh(dot[n](X[t, n], W[o, n])) }
}
kernel mix(inout S: R[T, N], X: R[T, N]) {
  grid t in tiles(T), n in tiles(N) { S[t, n] = sin(S[t, n]) + X[t, n] }
}
kernel start(X: R[T, N], out S: R[T, N]) { grid t in tiles(T), n in tiles(N) { S[t, n] = X[t, n] } }
kernel gather(X: R[T, N], inout Sum: R[N]) {
  grid t in tiles(T), n in tiles(N) { atomic_add(Sum[n], sum[t](X[t, n] * X[t, n])) }
}
"""
case(
    "program",
    STEPS
    + """program f(X: R[T, N], W: R[2, N, N], out Y: R[T, N]) {
      temp H: R[T, N]
      layer(X, W[0], H)
      layer(H, W[1], Y)
    }""",
    lambda x, w: ((x @ w[0].T).tanh() @ w[1].T).tanh(),
    (2, 3),
    (2, 3, 3),
)


def residual_layers(x, w):
    for own in w:
        x = x.sin() + (x @ own.T).tanh()
    return x


case(
    "program_with_a_loop",
    STEPS
    + """program f(X: R[T, N], W: R[L, N, N], out Y: R[T, N]) {
      start(X, Y)
      for l in L {
        temp H: R[T, N]
        layer(Y, W[l], H)
        mix(Y, H)
      }
    }""",
    residual_layers,
    (2, 2),
    (3, 2, 2),
)
case(
    "program_that_adds",
    STEPS
    + """program f(X: R[T, N], Start: R[1, N], out Y: R[1, N]) {
      start(Start, Y)
      gather(X, Y[0])
    }""",
    lambda x, start: start + (x * x).sum(0),
    (3, 2),
    (1, 2),
)
