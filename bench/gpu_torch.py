"""PyTorch's fill rates on the first GPU, to set beside those of gpu_rates."""

from __future__ import annotations

import time

import torch

FILLS = 5


def rate(tensor: torch.Tensor, method: str) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(FILLS):
        getattr(tensor, method)()
    torch.cuda.synchronize()
    return float(FILLS * tensor.nbytes / (time.perf_counter() - start) / 1e9)


def main() -> None:
    size = min(4 << 30, torch.cuda.get_device_properties(0).total_memory // 2048 * 1024)
    memory = torch.empty(size, dtype=torch.uint8, device="cuda")
    print(f"| PyTorch {torch.__version__} | GB/s |\n|---|--:|")
    for dtype, method in [("float32", "uniform_"), ("float32", "normal_"), ("bfloat16", "normal_")]:
        tensor = memory.view(getattr(torch, dtype))
        print(f"| {dtype} `{method}` | {max(rate(tensor, method) for _ in range(5)):.0f} |")


if __name__ == "__main__":
    main()
