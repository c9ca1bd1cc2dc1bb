#!/usr/bin/env python3
"""Streams text from a Llama, Qwen2 or Qwen3 checkpoint, with one launch for each token.

    PYTHONPATH=python examples/decode/generate.py HuggingFaceTB/SmolLM2-135M-Instruct "Once upon"

It runs on a GPU if PyTorch sees one, and otherwise on the simulator.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hkc
import torch
import transformers

GROUP = 128
WEIGHTS = {"bf16": 16, "i8": 8, "i4": 4}
# In the order in which layers.tile numbers their rows.
MATRICES = {
    "Qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "Output": ["self_attn.o_proj"],
    "Gate": ["mlp.gate_proj"],
    "Up": ["mlp.up_proj"],
    "Down": ["mlp.down_proj"],
}


def check_supported(model: Any, length: int) -> None:
    config = model.config
    if config.model_type not in ("llama", "qwen2", "qwen3") or config.hidden_act != "silu":
        raise ValueError(
            f"this decodes Llama, Qwen2 and Qwen3 with SwiGLU, not {config.model_type}"
        )
    if (getattr(config, "sliding_window", None) or length) < length:
        raise ValueError("the text would be longer than the model's sliding window")


def quantise(matrix: Any, bits: int) -> tuple[Any, Any]:
    """Rounds to nearest. Gives the codes, and a scale for each GROUP of a row's columns."""
    groups = torch.nn.functional.pad(matrix.float(), (0, -matrix.shape[1] % GROUP)).unflatten(
        1, (-1, GROUP)
    )
    most = 2 ** (bits - 1) - 1
    scales = (groups.abs().amax(2) / most).bfloat16()
    codes = (groups / scales[..., None]).nan_to_num(0).round().clamp(-most, most)
    return codes.flatten(1)[:, : matrix.shape[1]].to(torch.int8), scales


def load_programs(
    weights: str, schedule: str | None, **options: Any
) -> tuple[hkc.Kernel, hkc.Kernel]:
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(here, Path(folder, here.name))
        shutil.copy(here.parent / "sampling.tile", folder)
        (copy / "weight.tile").write_text(f"let Weight = {weights}\n")
        prefill = hkc.load(copy / "prefill.tile", **options).prefill
        return prefill, hkc.load(copy / "decoder.tile", schedule=schedule, **options).decode


class Decoder:
    """A model's weights as the programs take them, and a cache for `batch` texts of `length`."""

    def __init__(
        self,
        model: Any,
        length: int,
        batch: int = 1,
        place: str = "cpu",
        weights: str = "bf16",
        device: str | None = None,
        schedule: str | None = None,
    ) -> None:
        check_supported(model, length)
        body, config = model.model, model.config
        layers, head = body.layers, body.layers[0].self_attn.head_dim
        has_head_norm = config.model_type == "qwen3"

        def put(tensor: Any) -> Any:
            return tensor.detach().to(place, torch.bfloat16)

        def stack(*names: str) -> Any:
            parts = [[put(layer.get_submodule(name).weight) for name in names] for layer in layers]
            return torch.stack([torch.cat(each) for each in parts])

        linears = [
            layer.get_submodule(name)
            for layer in layers
            for names in MATRICES.values()
            for name in names
        ]
        has_bias = any(linear.bias is not None for linear in linears)
        biases = [
            put(torch.zeros(len(own.weight)) if own.bias is None else own.bias) for own in linears
        ]
        groups = -(-max(own.weight.shape[1] for own in linears) // GROUP)
        packed, scales = {}, [put(torch.empty(0, groups))]
        for linear in (*linears, model.lm_head):
            packed[linear] = put(linear.weight)
            if weights != "bf16":
                codes, own = quantise(packed[linear], WEIGHTS[weights])
                packed[linear] = (
                    codes if weights == "i8" else codes[:, ::2] & 15 | codes[:, 1::2] << 4
                )
                scales.append(torch.nn.functional.pad(own, (0, groups - own.shape[1])))
        matrices = {
            key: torch.stack(
                [
                    torch.cat([packed.pop(layer.get_submodule(name)) for name in names])
                    for layer in layers
                ]
            )
            for key, names in MATRICES.items()
        }
        norms = stack("input_layernorm", "post_attention_layernorm").view(-1, config.hidden_size)
        cos, sin = body.rotary_emb(torch.zeros(1), torch.arange(length)[None])
        cache = (len(layers), 2, batch, config.num_key_value_heads, length, head)
        self.arguments = {
            "Token": torch.zeros(batch, dtype=torch.int32, device=place),
            "Position": torch.zeros(batch, dtype=torch.int32, device=place),
            "Embedding": put(body.embed_tokens.weight),
            "Norm": torch.cat([norms, put(body.norm.weight)[None]]),
            **matrices,
            "HeadNorm": (
                stack("self_attn.q_norm", "self_attn.k_norm")
                if has_head_norm
                else put(torch.ones(len(layers), 2 * head))
            ).view(-1, 2, head),
            "Unembedding": packed[model.lm_head],
            "Scale": torch.cat(scales),
            "Bias": torch.cat(biases)[: None if has_bias else 0],
            "Rotation": torch.stack([cos[0, :, : head // 2], sin[0, :, : head // 2]], 1).to(place),
            "Cache": torch.zeros(cache, dtype=torch.bfloat16, device=place),
            "Logits": torch.empty(batch, config.vocab_size, device=place),
            "eps": config.rms_norm_eps,
        }
        defines = {
            "G": config.num_attention_heads // config.num_key_value_heads,
            "QK_NORM": int(has_head_norm),
            "BIAS": int(has_bias),
        }
        self._prefill, self._decode = load_programs(
            weights, schedule, defines=defines, device=device
        )
        self.length = self.room = length

    def set_sampling(self, temperature: float = 0, top_p: float = 1, seed: int = 0) -> None:
        """A temperature of 0 takes the likeliest token."""
        if not (temperature >= 0 and 0 < top_p <= 1):
            raise ValueError("the temperature must be at least 0, and top-p above 0 and at most 1")
        self.arguments |= {"temperature": temperature, "top_p": top_p, "seed": seed}

    def prefill(self, prompts: Sequence[Sequence[int]]) -> tuple[Any, Any]:
        """Starts again with these, in one pass. Gives its choices, and the logits."""
        lengths = list(map(len, prompts))
        if (
            len(prompts) != len(self.arguments["Token"])
            or not 0 < min(lengths) <= max(lengths) <= self.length
        ):
            raise ValueError(f"each text needs a prompt of 1 to {self.length} tokens")
        lists = (
            [token for prompt in prompts for token in prompt],
            [number for number, count in enumerate(lengths) for _ in range(count)],
            [place for count in lengths for place in range(count)],
            list(itertools.accumulate(lengths, initial=0)),
        )
        self.room = self.length - max(lengths)
        token, _, logits = self._prefill(
            *map(self.arguments["Token"].new_tensor, lists), **self.arguments
        )
        return token, logits

    def step(self, tokens: Sequence[int] | None = None) -> tuple[Any, Any]:
        """Reads `tokens`, or else those that it last chose. Gives its choices, and the logits."""
        if self.room == 0:
            raise ValueError("the cache is full")
        self.room -= 1
        if tokens is not None:
            self.arguments["Token"].copy_(torch.tensor(tokens))
        logits = self._decode(**self.arguments)
        return self.arguments["Token"], logits

    def generate(self, prompts: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Gives each text's next token, until the longest fills the cache."""
        yield self.prefill(prompts)[0].tolist()
        while self.room > 0:
            yield self.step()[0].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("prompts", nargs="+", metavar="prompt")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate")
    parser.add_argument("--chat", action="store_true", help="use the model's chat template")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--top-p", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", choices=WEIGHTS, default="bf16", help="round them to this")
    parser.add_argument("--device", help="a simulated chip: sim:gfx942 or sim:gfx950")
    parser.add_argument("--schedule", help="such as 'launch = separate'")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    texts = options.prompts
    if options.chat:
        chats = [[{"role": "user", "content": text}] for text in texts]
        texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    prompts = [tokenizer.encode(text, add_special_tokens=not options.chat) for text in texts]
    if not all(prompts):
        parser.error("a prompt is empty")
    ends = model.generation_config.eos_token_id
    ends = ends if isinstance(ends, list) else [ends]

    place = "cuda" if torch.cuda.is_available() and not options.device else "cpu"
    length = max(map(len, prompts)) + options.tokens - 1
    decoder = Decoder(
        model, length, len(prompts), place, options.weights, options.device, options.schedule
    )
    decoder.set_sampling(options.temperature, options.top_p, options.seed)
    # The first text streams, and the others follow it.
    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    answers: list[list[int]] = [[] for _ in prompts]
    unfinished = set(range(len(prompts)))
    for tokens in decoder.generate(prompts):
        unfinished = {number for number in unfinished if tokens[number] not in ends}
        for number in unfinished:
            answers[number].append(tokens[number])
        if 0 in unfinished:
            streamer.put(torch.tensor(tokens[:1]))
        if not unfinished:
            break
    streamer.end()
    for answer in answers[1:]:
        print(tokenizer.decode(answer, skip_special_tokens=True))


if __name__ == "__main__":
    try:
        main()
    except (hkc.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
