"""Random graphs of views, arithmetic, reductions and products, through hkc beside eager PyTorch.

usage: graphs.py FIRST:LAST
"""

import random
import sys
from pathlib import Path

import torch
from beside import agrees, randn

sys.path.append(str(Path(__file__).resolve().parents[3] / "python"))

LENGTHS = [1, 2, 3, 8, 17, 32, 64, 70, 130, 300]
LARGEST = 200_000


def draw_step(rng, values, new):
    """Source for one more value. `new` declares an input of a shape."""
    name = rng.choice(list(values)[-4:])
    x = values[name]
    dim, other = rng.randrange(x.dim()), rng.randrange(x.dim())
    n, length = x.shape[dim], rng.choice(LENGTHS)
    alike = rng.choice([own for own, y in values.items() if y.shape == x.shape])
    factor = rng.choice([own for own in range(1, n + 1) if n % own == 0])
    keep = f"{dim}, keepdim={x.dim() == 1 or rng.random() < 0.6}"
    steps = [
        lambda: f"{name}.transpose({dim}, {other})",
        lambda: f"{name}.flatten({min(dim, other)}, {max(dim, other)})",
        lambda: f"{name}.unflatten({dim}, ({factor}, -1))",
        lambda: f"{name}.movedim({dim}, 0)[{rng.randrange(n)}::{rng.randint(1, 3)}]",
        lambda: f"{name}.unsqueeze({dim}).expand(*{name}.shape[:{dim}], 3, *{name}.shape[{dim}:])",
        lambda: f"{name}.flip({dim}).roll(2, {other})",
        lambda: f"{name}.{rng.choice(['tanh', 'sin', 'sigmoid'])}()",
        lambda: f"{name} * {alike}.cos() + 1",
        lambda: f"{name} + {new([rng.choice([1, own]) for own in x.shape])}",
        lambda: f"{name} - {name}.{rng.choice(['mean', 'logsumexp'])}({dim}, keepdim=True)",
        lambda: f"{name}.mean({keep})",
        lambda: (
            f"{name}.var(({dim}, {other}) if {dim != other} else {dim}, correction=0, keepdim=True)"
        ),
        lambda: f"{name}.softmax({dim}) * 8",
        lambda: f"{name}.cumsum({dim}) / {n}",
        lambda: f"torch.nn.functional.rms_norm({name}, {name}.shape[-1:], eps=0.1)",
        lambda: f"torch.cat([{name}, {alike}.sin()], {dim})",
        lambda: f"torch.nn.functional.pad({name}, (2, 1), value=0.5)",
        lambda: (
            f"{name}.index_select({dim}, torch.arange({length}, device={name}.device) * 7 % {n})"
        ),
        lambda: f"{name} @ {new([x.shape[-1], length])} / {x.shape[-1] ** 0.5}",
        lambda: (
            f"torch.nn.functional.linear({name}, {new([length, x.shape[-1]])}, {new([length])}) / 8"
        ),
        lambda: f"torch.atleast_2d({name}) @ torch.atleast_2d({alike}).mT / {x.shape[-1]}",
    ]
    return rng.choice(steps)()


def draw(seed):
    """A function's source, and its arguments."""
    rng, inputs, lines = random.Random(seed), {}, []
    torch.manual_seed(seed)

    def new(shape):
        inputs[f"in{len(inputs)}"] = randn(*shape, grad=seed % 2 == 1)
        return f"in{len(inputs) - 1}"

    values = {
        new([rng.choice(LENGTHS[: 11 - 2 * n]) for n in range(rng.randint(1, 3))][::-1]): inputs[
            "in0"
        ]
    }
    for _ in range(rng.randint(4, 14)):
        text = draw_step(rng, values, new)
        with torch.device("meta"):
            scope = {name: torch.empty(x.shape) for name, x in (inputs | values).items()}
            value = eval(text, globals(), scope)
        if 0 < value.dim() <= 5 and value.numel() <= LARGEST:
            lines.append(f"v{len(values)} = {text}")
            values[f"v{len(values)}"] = value
    lines.append(f"return {list(values)[-1]} * 2, {rng.choice(list(values))} + 1")
    return "\n    ".join([f"def graph({', '.join(inputs)}):", *lines]), list(inputs.values())


def check(seed):
    source, arguments = draw(seed)
    print(source)
    scope = dict(globals())
    exec(source, scope)
    torch._dynamo.reset()
    agrees(scope["graph"], *arguments, tolerance=2e-3, dynamic=seed % 5 == 0)


if __name__ == "__main__":
    import contextlib
    import io

    seeds, failures = range(*map(int, sys.argv[1].split(":"))), 0
    for seed in seeds:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                check(seed)
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {error!s:.600}\n{printed.getvalue()}", file=sys.stderr)
    print(f"{len(seeds) - failures} of {len(seeds)} passed")
    sys.exit(failures > 0)
