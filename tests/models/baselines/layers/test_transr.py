import torch

from kgrec.models.baselines.layers.transr import TransRLoss
from kgrec.models.training.tensors import table


def test_the_loss_is_low_only_where_heads_translate_to_their_tails():
    torch.manual_seed(0)
    nodes, transr = table(200, 8, std=1), TransRLoss(2, 8)
    with torch.no_grad():
        transr.relations.weight.copy_(torch.tensor([[2.0], [-2.0]]))
        nodes.weight[100:] = nodes.weight[:100] + 2
    heads = torch.arange(100)
    true, false = (torch.stack([heads, torch.full_like(heads, relation), heads + 100], 1) for relation in (0, 1))
    assert transr(nodes, true, 500) < 0.05
    assert transr(nodes, false, 500) > 10
    assert transr(nodes, true[:0], 500) == 0
