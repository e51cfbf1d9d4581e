"""A plain PyTorch decode loop with a preallocated cache, two tokens a step, under CUDA graphs on a GPU.

It does less than Herd: no rules, no board features, no results, and every sequence is equally long.
"""

import statistics

import torch
from torch.nn import functional

from .machine import seconds
from .shape import Shape

MOVES = 2086


class Loop:
    def __init__(self, shape: Shape, games: int, plies: int, device: str, dtype: torch.dtype) -> None:
        def matrix(rows: int, columns: int) -> torch.Tensor:
            return (torch.randn(rows, columns, device=device) / columns**0.5).to(dtype)

        width, head = shape.width, shape.width // shape.heads
        self.shape, self.plies = shape, plies
        self.embedding, self.head = matrix(MOVES, width), matrix(MOVES, width)
        self.gain = torch.ones(width, device=device, dtype=dtype)
        sizes = [(3 * width, width), (width, width), (2 * shape.inner, width), (width, shape.inner)]
        self.blocks = [[matrix(*size) for size in sizes] for _ in range(shape.layers)]
        self.cache = torch.zeros(shape.layers, 2, games, shape.heads, plies, head, device=device, dtype=dtype)
        self.tokens = torch.randint(MOVES, (games, 2), device=device)
        angles = torch.outer(torch.arange(plies), 1000.0 ** -(torch.arange(0, head, 2) / head)).to(device)
        self.cosines = angles.cos().repeat(1, 2).to(dtype)
        self.sines = torch.cat([-angles.sin(), angles.sin()], -1).to(dtype)
        self.visible = torch.ones(plies, plies, dtype=torch.bool, device=device).tril()

    def norm(self, x: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, self.gain.shape, self.gain, 1e-5)

    def step(self, first: int) -> None:
        new, seen = slice(first, first + 2), slice(first + 2)
        x = functional.embedding(self.tokens, self.embedding)
        for (qkv, out, up, down), (keys, values) in zip(self.blocks, self.cache, strict=True):
            heads = functional.linear(self.norm(x), qkv).unflatten(-1, (3, self.shape.heads, -1))
            heads = heads.permute(2, 0, 3, 1, 4)
            turned = (
                heads[:2] * self.cosines[new] + heads[:2].roll(heads.shape[-1] // 2, -1) * self.sines[new]
            )
            keys[:, :, new], values[:, :, new] = turned[1], heads[2]
            mixed = functional.scaled_dot_product_attention(
                turned[0], keys[:, :, seen], values[:, :, seen], self.visible[new, seen]
            )
            x = x + functional.linear(mixed.transpose(1, 2).flatten(2), out)
            gate, other = functional.linear(self.norm(x), up).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * other, down)
        self.tokens[:, 0] = functional.linear(self.norm(x[:, 1]), self.head).argmax(-1)

    def play(self) -> None:
        for first in range(0, self.plies, 2):
            self.step(first)


def tokens_per_second(shape: Shape, plies: int, device: str, dtype: torch.dtype, runs: int) -> float:
    """The median at the best batch size."""
    plies, rates = plies + plies % 2, []
    for games in (64, 256, 1024) if device == "cpu" else (2048, 8192, 32768):
        with torch.inference_mode():
            loop = Loop(shape, games, plies, device, dtype)
            loop.play()
            play = loop.play
            if device != "cpu":
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    loop.play()
                play = graph.replay
            rates.append(games * plies / statistics.median(seconds(play, device) for _ in range(runs)))
    return max(rates)
