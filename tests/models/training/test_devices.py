import pytest
import torch

from kgrec.models.errors import KgrecError
from kgrec.models.training import devices
from kgrec.models.training.devices import choose_device

HAS_GPU = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def undecided():
    devices._automatic.cache_clear()
    yield
    devices._automatic.cache_clear()


@pytest.fixture
def listed_card_that_cannot_compute(monkeypatch):
    """A real card with no memory to spare or, where there is none, one that torch only claims to have."""
    if not HAS_GPU:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        yield
        return
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    leftovers = []
    with pytest.raises(torch.OutOfMemoryError):  # Earlier tests may have left gaps in blocks that are still in use.
        while True:
            leftovers.append(torch.empty(1, device="cuda"))
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_auto_takes_a_working_gpu_or_else_the_cpu_without_a_word(capsys):
    assert choose_device("auto").type == ("cuda" if HAS_GPU else "cpu")
    assert capsys.readouterr().err == ""


def test_auto_passes_over_a_gpu_that_fails_and_says_so_once(listed_card_that_cannot_compute, capsys):
    assert [choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err.count("Training on the CPU, because the GPU failed a test: ") == 1


def test_a_named_gpu_that_fails_is_refused_with_the_cause(listed_card_that_cannot_compute):
    with pytest.raises(KgrecError, match=r"'cuda' is not available: .*CUDA.*Set device"):
        choose_device("cuda")
