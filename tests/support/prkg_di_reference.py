"""PRKG-DI equation by equation, in ordinary batched torch: every triple of every pair goes through the network."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import nn


class Padded(NamedTuple):
    """A set per pair, as [pairs, size] tensors. A member's mass counts its copies, and is 0 for padding."""

    members: torch.Tensor
    masses: torch.Tensor


class Reference(nn.Module):
    """It starts as a copy of a fast network, whose parameter names it shares."""

    def __init__(self, network):
        super().__init__()
        self.settings, self.triples = network.settings, torch.from_numpy(network.links.graph.triples).to(network.device)
        self.weights = nn.ParameterDict(
            {name.replace(".", "/"): value.detach().clone() for name, value in network.named_parameters()}
        )
        self.personalised = []
        if self.settings.item_view:
            self.personalised.append(self.settings.personalised_score)
        if self.settings.collaborative_view:
            self.personalised.append(self.settings.personalised_score and self.settings.personalise_collaborative_view)

    def forward(self, user_sets, item_views, history_sizes):
        """Eq. 16, before its sigmoid."""
        user = self.aggregate(self.representations(user_sets))
        items = sum(
            self.aggregate(self.representations(sets, user if personalised else None))
            for sets, personalised in zip(item_views, self.personalised, strict=True)
        )
        return (user * items).sum(1) * history_sizes.clamp(min=1).to(user) ** self.settings.history_power

    def representations(self, sets, user=None):
        """Eq. 11: one [pairs, dim] vector per hop."""
        entities = self.weights["entities/weight"]
        sets = [Padded(*(column.to(entities.device) for column in hop)) for hop in sets]
        found = [self.weighted_mean(self.rows(entities, sets[0].members), 0, sets[0].masses)]  # Eq. 10
        for hop in sets[1:]:
            heads, relations, tails = self.triples[hop.members].unbind(2)
            relation_vectors = self.rows(self.weights["relations"], relations)  # [pairs, size, dim]
            logits = self.attention(self.rows(entities, heads), relation_vectors)
            if user is not None:  # Eq. 15
                logits = logits + (sum(user.split(self.settings.dim, 1))[:, None] * relation_vectors).sum(2)
            found.append(self.weighted_mean(self.rows(entities, tails), logits, hop.masses))
        return found

    def attention(self, heads, relations):
        """Eq. 7"""
        z0 = self.linear("attention/first", torch.cat([heads, relations], 2)).relu()
        z1 = self.linear("attention/second", z0).relu()
        return self.linear("attention/last", z1).sigmoid()[:, :, 0]

    @staticmethod
    def weighted_mean(vectors, logits, masses):
        """Eq. 8-9. An empty set gives zeros."""
        shares = (logits + masses.to(vectors).log().clamp(min=-1e4)).softmax(1) * (masses > 0)
        return (shares[:, :, None] * vectors).sum(1)

    def aggregate(self, hops):
        """Eq. 12-14, without the sigmoid."""
        if self.settings.aggregator == "sum":
            vector = torch.stack(hops).sum(0)
        elif self.settings.aggregator == "pool":
            vector = torch.stack(hops).amax(0)
        else:
            vector = torch.cat(hops, 1)
        return self.linear("layer", vector) if self.settings.aggregator_layer else vector

    def linear(self, name, inputs):
        return nn.functional.linear(inputs, self.weights[f"{name}/weight"], self.weights[f"{name}/bias"])

    @staticmethod
    def rows(table, numbers):
        return nn.functional.embedding(numbers, table)


def padded(sets, owners, size):
    """The fast path's ragged sets, for the given owners."""
    places = sets.offsets[owners, None] + np.arange(size)
    filled = places < sets.offsets[owners + 1, None]
    places = np.where(filled, places, -1)
    return Padded(*(torch.from_numpy(np.append(column, 0)[places]) for column in (sets.members, sets.masses)))


def sampled_inputs(network, batch, sets):
    """The reference's arguments for each of the batch's candidates, from the sets that the fast path drew."""
    settings, n_rows, n_own = network.settings, len(batch.users), batch.items.numel()
    shared = np.tile(n_own + np.arange(len(batch.shared)), (n_rows, 1))
    items = np.hstack([np.arange(n_own).reshape(n_rows, -1), shared]).ravel()
    rows = batch.queries.numpy().repeat(len(items) // n_rows)
    sizes = torch.from_numpy(network.history_sizes(batch))
    item_views = [[padded(hop, items, settings.item_set_size) for hop in view] for view in sets[1:]]
    return [padded(hop, rows, settings.user_set_size) for hop in sets[0]], item_views, sizes[rows]


def whole_inputs(settings, data, users, items, targets=None):
    """The reference's arguments from eq. 2-6 with no sampling. `targets` are the training rows' own items."""
    graph = data.graph.with_inverses() if settings.inverse_edges else data.graph
    liked = [np.flatnonzero(row).tolist() for row in data.positives.toarray()]
    leaving = [np.flatnonzero(graph.triples[:, 0] == node).tolist() for node in range(graph.n_nodes)]

    def follow(masses, links):
        reached = Counter()
        for source, mass in masses:
            for link in links[source]:
                reached[link] += mass * len(links[source]) ** -settings.hub_damping
        return reached

    def view(starts):
        hops, heads = [starts], [each.items() for each in starts]
        for _ in range(settings.hops):  # Eq. 2-3
            hops.append([follow(each, leaving) for each in heads])
            heads = [[(graph.triples[triple, 2], mass) for triple, mass in each.items()] for each in hops[-1]]
        return [_pad(hop) for hop in hops]

    histories = [liked[user] for user in users]  # Eq. 4
    if targets is not None and settings.leave_target_out:
        histories = [
            [item for item in history if graph.editions[item] != graph.editions[target]]
            for history, target in zip(histories, targets, strict=True)
        ]
    item_views = []
    if settings.item_view:  # Eq. 6
        item_views.append(view([{item: 1} for item in items]))
    if settings.collaborative_view:  # Eq. 5
        others = [
            [(other, 1) for other in range(len(liked)) if item in liked[other] and other != user]
            for user, item in zip(users, items, strict=True)
        ]
        item_views.append(view([follow(raters, liked) for raters in others]))
    sizes = torch.tensor([len(history) for history in histories])
    return view([dict.fromkeys(history, 1) for history in histories]), item_views, sizes


def _pad(sets):
    size = max(1, *map(len, sets))
    members = [[*each, *[0] * (size - len(each))] for each in sets]
    masses = [[*each.values(), *[0] * (size - len(each))] for each in sets]
    return Padded(torch.tensor(members), torch.tensor(masses, dtype=torch.float64))
