"""What this machine can do at best."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch


def has_bf16(device: str) -> bool:
    """Elsewhere PyTorch emulates bf16, and takes many minutes over the matrix rate alone."""
    return device != "cpu" or "bf16" in Path("/proc/cpuinfo").read_text()


def seconds(work: Callable[[], object], device: str) -> float:
    started = time.perf_counter()
    work()
    if device != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def matrix_rate(device: str, dtype: torch.dtype) -> float:
    """FLOPs a second in large products."""
    rates = []
    for size in (1024, 2048) if device == "cpu" else (8192,):
        matrix = torch.randn(size, size, device=device).to(dtype)
        fastest = min(seconds(partial(torch.matmul, matrix, matrix), device) for _ in range(10))
        rates.append(2 * size**3 / fastest)
    return float(max(rates))


def bandwidth(device: str) -> float:
    """Bytes a second in reading a gigabyte."""
    values = torch.ones(1 << 28, device=device)
    return (1 << 30) / min(seconds(values.sum, device) for _ in range(5))


class Limits:
    def __init__(self, device: str, dtype: torch.dtype) -> None:
        self.dtype, self.matrix_rate, self.bandwidth = dtype, matrix_rate(device, dtype), bandwidth(device)
