"""PRKG-DI's network: sampled sets in training, and whole sets in scoring."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgrec.models.arrays import Array, spans
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.graph import Graph
from kgrec.models.numerics.threads import one_ahead, torch_threads
from kgrec.models.prkg.attention import Attention
from kgrec.models.prkg.bags import AttendedPairs, Bags, ratio
from kgrec.models.prkg.links import Links
from kgrec.models.prkg.prediction import ItemViews, Tastes, aggregate
from kgrec.models.prkg.settings import PrkgDiSettings
from kgrec.models.prkg.start import place_new_nodes, spectral_directions, turn_to_spectrum
from kgrec.models.prkg.summaries import HopSummary, Propagation, summaries, with_ones
from kgrec.models.training.batches import Batch
from kgrec.models.training.network import Network, UserFactors
from kgrec.models.training.tensors import indices, sparse_product, table
from kgrec.models.training.warm_start import News, carry_rows

if TYPE_CHECKING:
    from kgrec.models.prkg.layout import BatchLayout, Numbered
    from kgrec.models.prkg.sampling import Sets

PAIRS_PER_CHUNK = 16_384
COMPILED_DEVICE = "cpu"
SPECTRAL_LENGTH, OTHER_LENGTH = 0.7, 0.3


@dataclass(frozen=True, eq=False)
class DrawnBatch(Batch):
    layout: "BatchLayout"
    history_sizes: Array


def _query_offsets(batch: Batch) -> Array:
    """Query `i` has the rows `offsets[i]:offsets[i + 1]`."""
    return np.searchsorted(batch.queries.numpy(force=True), np.arange(len(batch.weights) + 1))


class PrkgNetwork(Network):
    own: Sequence[HopSummary]
    collaborative: Sequence[HopSummary]
    """Each item view's summary at each hop."""

    def __init__(self, settings: PrkgDiSettings, graph: Graph) -> None:
        super().__init__()
        self.settings = settings
        dim, n_sets = settings.dim, settings.hops + 1
        self.n_relations = max(graph.n_relations, 1) * (2 if settings.inverse_edges else 1)
        self.entities = table(graph.n_nodes, dim, self._start_length(graph.n_nodes) / math.sqrt(dim))
        spread = self._start_length(self.n_relations) / math.sqrt(dim)
        self.relations = nn.Parameter(torch.randn(self.n_relations, dim) * spread)
        self.attention = Attention(dim, dim if settings.attention_dim == "dim" else settings.attention_dim)
        width = dim * n_sets if settings.aggregator == "concat" else dim
        self.layer = nn.Linear(width, dim) if settings.aggregator_layer else None

        # With no facts, further hops are zeros, which count only in a maximum or in the layer's width.
        is_idle = not len(graph.triples) and settings.aggregator != "pool" and self.layer is None
        self.hops = 0 if is_idle else settings.hops

        personalised = settings.personalised_score
        in_both = personalised and settings.personalise_collaborative_view
        # Users are summed from the first of these, so it is there even with the item view off.
        self.own = summaries(n_sets, personalised and settings.item_view)
        self.collaborative = summaries(n_sets if settings.collaborative_view else 0, in_both)

    def _start_length(self, n_rows: int) -> float:
        length, dim = self.settings.start_length, self.settings.dim
        if length == "auto":
            return SPECTRAL_LENGTH if self.settings.embedding == "spectrum" else OTHER_LENGTH
        return math.sqrt(2 * dim / (n_rows + dim)) if length == "xavier" else length

    def prepare(self, data: TrainingData, run: Run) -> None:
        self.data = data
        if run.twin and run.twin.can_be_continued():
            return
        if self.settings.embedding == "spectrum":
            random = np.random.default_rng(run.seed)
            self._start_from(self.entities.weight, spectral_directions(data, self.settings.dim, random))
        elif run.embeddings is not None and self.settings.embedding != "random":
            relations = run.embeddings.relations
            both_ways = np.vstack([relations, -relations]) if self.settings.inverse_edges else relations
            self._start_from(self.entities.weight, run.embeddings.nodes)
            self._start_from(self.relations, both_ways)

    @cached_property
    def links(self) -> Links:
        """Built once the start is made, which needs the memory."""
        graph = self.data.graph.with_inverses() if self.settings.inverse_edges else self.data.graph
        return Links(graph, self.data.positives, self.settings.hub_damping)

    def finish(self) -> None:
        for name in ("data", "links", "sampler", "arranger"):
            self.__dict__.pop(name, None)

    def _start_from(self, weight: Tensor, vectors: Array) -> None:
        """Rows that the embedding knows nothing about stay random."""
        directions = torch.tensor(vectors, device=self.device)
        functional.normalize(directions, out=directions).mul_(self._start_length(len(weight)))
        weight = weight[: len(directions)]
        torch.where(directions.any(1, keepdim=True), directions, weight, out=weight)

    def continue_from(self, twin: Self, data: TrainingData, run: Run, news: News) -> None:
        nodes, relations = np.arange(data.graph.n_nodes), None
        if run.renumbering is not None:
            nodes, relations = run.renumbering.nodes, run.renumbering.relations
            if self.settings.inverse_edges:
                relations = np.r_[relations, np.where(relations < 0, -1, relations + twin.n_relations // 2)]
        carry_rows(self.entities.weight, twin.entities.weight, nodes)
        carry_rows(self.relations, twin.relations, relations)
        self.attention.load_state_dict(twin.attention.state_dict())
        if self.layer is not None and twin.layer is not None:
            self.layer.load_state_dict(twin.layer.state_dict())

        vectors, is_new = self.entities.weight.numpy(force=True), nodes < 0
        is_new[: data.n_items] |= news.first_liked
        place_new_nodes(vectors, is_new, data)
        if self.settings.embedding == "spectrum":
            turn_to_spectrum(vectors, data, news.events.mean(), np.random.default_rng(run.seed))
        self.entities.weight.copy_(torch.from_numpy(vectors))

    def begin_epoch(self, random: np.random.Generator) -> None:
        from kgrec.models.prkg.layout import Arranger
        from kgrec.models.prkg.sampling import Sampler  # Scoring never pays for importing numba.

        self.sampler, self.arranger = Sampler(self.links, random), Arranger(self.links)

    def draw(self, batch: Batch) -> list[list["Sets"]]:
        """For each view and hop, the sets of the batch's queries, and then of its own and its shared items."""
        from kgrec.models.prkg.sampling import NOBODY, singletons

        settings, sampler = self.settings, self.sampler
        users, own, shared = (tensor.numpy(force=True) for tensor in (batch.users, batch.items, batch.shared))
        items = np.concatenate([own.ravel(), shared])
        offsets = _query_offsets(batch)
        hidden = replace(singletons(own[:, 0]), offsets=offsets) if settings.leave_target_out else None
        starts = [(sampler.user_view(users[offsets[:-1]], hidden, settings.user_set_size), settings.user_set_size)]
        if settings.item_view:
            starts.append((singletons(items), settings.item_set_size))
        if settings.collaborative_view:
            scored = np.concatenate([users.repeat(own.shape[1]), np.full(len(shared), NOBODY)])
            starts.append((sampler.collaborative_view(items, scored, settings.item_set_size), settings.item_set_size))
        return [sampler.propagate(entities, self.hops, size) for entities, size in starts]

    def with_sets(self, batch: Batch, sets: list[list["Sets"]]) -> DrawnBatch:
        return DrawnBatch(**vars(batch), layout=self.arranger.lay_out(sets), history_sizes=self.history_sizes(batch))

    def readied(self, batches: Iterable[Batch]) -> Generator[Batch, None, None]:
        """Drawing needs no weights, so it can run a step ahead."""
        drawn = (self.with_sets(batch, self.draw(batch)) for batch in batches)
        if (first := next(drawn, None)) is None:
            return
        threads = torch.get_num_threads()
        if threads == 1 or len(first.shared):  # The products of shared items make better use of a core.
            yield from chain([first], drawn)
            return
        with torch_threads(threads - 1):
            yield from one_ahead(chain([first], drawn))

    def forward(self, batch: Batch) -> Tensor:
        own, shared = self.own_and_shared(batch)
        return torch.cat([own, shared.index_select(0, batch.queries)], 1) if len(batch.shared) else own

    def own_and_shared(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert isinstance(batch, DrawnBatch), "the batch has not been readied"
        user_view, *item_views = self._bags(batch.layout)
        tastes = self._tastes([bag.means() for bag in user_view], batch.history_sizes)
        items, n_own = ItemViews(item_views, self.settings.aggregator, self.n_relations), batch.items.numel()
        queries = batch.queries.repeat_interleave(batch.items.shape[1])
        own = items.span(0, n_own).pair_scores(tastes, queries).view(batch.items.shape)
        return own, items.span(n_own, len(items)).all_scores(tastes) if len(batch.shared) else own[:, :0]

    def history_sizes(self, batch: Batch) -> Array:
        """[n_queries]"""
        users, targets = batch.users.numpy(force=True), batch.items[:, 0].numpy(force=True)
        firsts = _query_offsets(batch)[:-1]
        sizes = self.links.liked.indptr[users[firsts] + 1] - self.links.liked.indptr[users[firsts]]
        if not self.settings.leave_target_out:
            return sizes
        queries, graph = batch.queries.numpy(force=True), self.links.graph
        # Two targets of a query may be editions of one work, which leaves its history once.
        once = np.unique(queries * graph.n_items + graph.editions[targets], return_index=True)[1]
        hidden = queries[once].repeat(self.links.liked_editions(users[once], targets[once]))
        return sizes - np.bincount(hidden, minlength=len(sizes))

    def _bags(self, layout: "BatchLayout") -> list[list[Bags]]:
        def placed(array: Array) -> Tensor:
            return torch.from_numpy(array).to(self.device)

        vectors = self.entities(placed(layout.nodes))
        new_bags: Callable[..., Bags] = Bags
        if self.device.type == COMPILED_DEVICE:
            from kgrec.models.prkg.compiled import Collected, CompiledBags

            buffer = torch.zeros_like(vectors)
            vectors = Collected.apply(vectors, buffer)
            new_bags = partial(CompiledBags, buffer=buffer)

        def bags(sets: "Numbered", facts: AttendedPairs | None = None, personalised: bool = False) -> Bags:
            offsets, rows, masses, pairs = map(placed, sets)
            return new_bags(offsets, rows, masses.to(vectors), vectors, pairs, facts, personalised)

        relations = placed(layout.pair_relations)
        heads = bags(layout.heads).means()
        facts = AttendedPairs(self.attention(heads, placed(layout.pair_heads), relations, self.relations), relations)
        personalised = [False, *(view[-1].personalised for view in self._summaries)]
        return [
            [bags(start), *(bags(hop, facts, flag) for hop in hops)]
            for (start, *hops), flag in zip(layout.views, personalised, strict=True)
        ]

    @property
    def _summaries(self) -> list[Sequence[HopSummary]]:
        return [
            view[: self.hops + 1] for view in (self.own if self.settings.item_view else (), self.collaborative) if view
        ]

    def _tastes(self, hops: list[Tensor], history_sizes: Array) -> Tastes:
        settings = self.settings
        user = aggregate(hops, settings.aggregator)
        if self.layer is not None:
            user = self.layer(user)
        # g(u, r) needs a user as long as a relation, so concatenated hops are added up for it.
        in_relation_space = user.unflatten(1, (-1, settings.dim)).sum(1)
        log_affinity = (in_relation_space @ self.relations.T).log_softmax(1)
        if settings.history_power:
            user = user * indices(history_sizes, self.device).to(user).clamp(min=1)[:, None] ** settings.history_power
        user = functional.dropout(user, settings.dropout, self.training)
        if self.layer is None:
            return Tastes(user, user.new_zeros(len(user)), log_affinity)
        # u . (W x + b) = (W'u) . x + u . b, so the layer need not be applied to any item.
        return Tastes(user @ self.layer.weight, user @ self.layer.bias * len(self._summaries), log_affinity)

    def unsettle(self) -> None:
        """Free all that scoring reads, which is many times the size of the parameters."""
        for cached in ("catalogue", "item_sums", "usual_affinity", "index"):
            self.__dict__.pop(cached, None)
        for summary in (*self.own, *self.collaborative):
            summary.fill(iter(()), 0, self.settings.dim)

    def settle(self, random: np.random.Generator) -> None:
        self.unsettle()
        shape = (self.links.graph.n_items, self.settings.dim)
        propagation, entities = Propagation(self.links, self.settings.hops), with_ones(self.entities.weight)
        for hop, own in enumerate(self.own):
            sums = propagation.sums(hop, entities, self._attend)
            own.fill(sums(own.personalised), *shape)
            if self.settings.collaborative_view:
                summary = self.collaborative[hop]
                summary.fill(propagation.through_raters(sums(summary.personalised)), *shape)

    def _attend(self, heads: Array, relations: Array) -> Tensor:
        chunks = zip(*(indices(each, self.device).split(PAIRS_PER_CHUNK) for each in (heads, relations)), strict=True)
        found = []
        for nodes, kinds in chunks:
            nodes, places = nodes.unique_consecutive(return_inverse=True)
            found.append(self.attention(self.entities(nodes), places, kinds, self.relations))
        return torch.cat(found)

    @cached_property
    def catalogue(self) -> ItemViews:
        views = [[hop.bags(self.n_relations) for hop in view] for view in self._summaries]
        return ItemViews(views, self.settings.aggregator, self.n_relations)

    @cached_property
    def item_sums(self) -> Tensor:
        """[n_items, (hops + 1) * (dim + 1)]: at each hop, an item's weighted sum of vectors, and of weights."""
        hops = [hop.bags(self.n_relations) for hop in self.own[: self.hops + 1]]
        return torch.cat([with_ones(bag.means()) * bag.totals()[:, None] for bag in hops], 1)

    def tastes(self, users: Users, facts: bool = True) -> Tastes:
        """A user's set is the union of their items' sets, so its sums are theirs added up."""
        sums = sparse_product(users.history, self.item_sums).split(self.settings.dim + 1, 1)
        first, *further = (ratio(hop[:, :-1], hop[:, -1:]) for hop in sums)
        hops = [first, *(further if facts else map(torch.zeros_like, further))]
        return self._tastes(hops, np.diff(users.history.indptr))

    def score_items(self, users: Users) -> Tensor:
        return self.catalogue.all_scores(self.tastes(users))

    def score_pairs(self, users: Users, positions: Array, items: Array, facts: bool = True) -> Tensor:
        tastes, views = self.tastes(users, facts), self.catalogue if facts else self.catalogue.without_facts
        chunks = zip(*(indices(each, self.device).split(PAIRS_PER_CHUNK) for each in (positions, items)), strict=True)
        return torch.cat([views.take(chosen).pair_scores(tastes, rows) for rows, chosen in chunks])

    @cached_property
    def usual_affinity(self) -> Tensor:
        """[n_relations]: g(u, r) of a typical user."""
        return self.tastes(Users.made_up(len(self.catalogue))).log_affinity.mean(0)

    def item_side(self) -> Tensor | None:
        return self.catalogue.vectors(self.usual_affinity) if self.catalogue.is_linear else None

    def user_side(self, users: Users) -> UserFactors:
        tastes, views, device = self.tastes(users), self.catalogue, self.relations.device

        def shifts(rows: Array, items: Array) -> Tensor:
            chunks = spans(len(rows), PAIRS_PER_CHUNK // (4 * items.shape[1] + 1))
            chosen = ((indices(rows[span], device), indices(items[span] % len(views), device)) for span in chunks)
            return torch.cat([views.shifts(tastes, who, what, self.usual_affinity) for who, what in chosen])

        return UserFactors(tastes.queries, shifts if views.is_personalised or self.layer is not None else None)

    def scores_without_facts(self, users: Users) -> Tensor:
        return self.catalogue.without_facts.all_scores(self.tastes(users, facts=False))

    def relation_shares(self, user: Users) -> Tensor | None:
        """[n_relations]: the user's attention over the facts of their own items. None if it is not personalised."""
        first_hops = [view[1] for view in self.catalogue.views if len(view) > 1 and view[1].personalised]
        if not first_hops:
            return None
        facts = first_hops[0].take(indices(user.history.indices, self.device))
        return facts.by_relation(self.n_relations).shares(self.tastes(user).affinity).sum(0)
