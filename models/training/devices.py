"""Choosing the device that trains. A GPU counts only once it has computed something."""

from functools import cache

import torch

from kgrec.models.errors import KgrecError
from kgrec.models.system.progress import console


def choose_device(name: str) -> torch.device:
    """ "auto" is CUDA where a card works, and the CPU otherwise."""
    if name == "auto":
        name = _automatic()
    elif fault := _fault(name):
        raise KgrecError(f'the device \'{name}\' is not available: {fault}. Set device = "auto" or "cpu".')
    return torch.empty(0, device=name).device


@cache
def _automatic() -> str:
    if not torch.cuda.is_available():
        return "cpu"
    if fault := _fault("cuda"):
        console.print(f"Training on the CPU, because the GPU failed a test: {fault}.", markup=False, soft_wrap=True)
        return "cpu"
    return "cuda"


def _fault(name: str) -> str | None:
    """Why the device cannot multiply two matrices. torch lists cards that are full, or that it has no kernels for."""
    try:
        ones = torch.ones(8, 8, device=name)
        return None if (ones @ ones).sum().item() == 8**3 else "a matrix product came out wrong"
    except (AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
