"""What a recommender builds from a version and a catalogue, each part when it is first needed."""

from dataclasses import replace
from functools import cached_property

from kgrec.models.bundle import Bundle
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.lists.cold_start import Ranker
from kgrec.models.serving.audience import Audience
from kgrec.models.serving.explanations import Explainer
from kgrec.models.serving.lookup import Id, ItemLookup, as_id, whole_number
from kgrec.models.serving.new_items import with_new_items
from kgrec.models.serving.similarity import Likeness, Similarity


class Indexes:
    """None depends on stock or prices, so they outlast a change of those."""

    def __init__(self, trained: Bundle, catalogue: Catalogue) -> None:
        self.trained, self.catalogue, self.likeness = trained, catalogue, Likeness(catalogue)

    def user_id(self, user: Id) -> str:
        """As training spells it."""
        name = as_id(user)
        return name if name in self.trained.users or not self._users_are_numbers else whole_number(name)

    @cached_property
    def _users_are_numbers(self) -> bool:
        return any(user and user.isdecimal() for user in self.trained.users.ids[:100])

    @cached_property
    def bundle(self) -> Bundle:
        """With the catalogue's new items."""
        return with_new_items(self.trained, self.likeness)

    @cached_property
    def ranker(self) -> Ranker:
        return replace(self.bundle.ranker, likeness=self.likeness.to)

    @cached_property
    def lookup(self) -> ItemLookup:
        return ItemLookup(self.catalogue, self.bundle.trend)

    @cached_property
    def audience(self) -> Audience:
        return Audience(self.bundle)

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity(self.audience.likers, self.likeness, len(self.trained.catalogue.items))

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.bundle, self.trained.model.name, self.audience, self.similarity)
