"""A set of user ids that holds none of them."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.storage.digests import value_digest
from kgrec.models.serving.lookup import whole_number

ERASED = "[erased]"
# An id in a text is no part of a longer word. In a quoted line, it may follow a tab that is spelled out.
_START, _END = re.compile(r"(?:(?<![^\W_])|(?<=\\t))\S"), re.compile(r"(?![^\W_])")
_QUOTED = re.compile(r"""(?<!\w)['"].*['"]""")
"""From a line's first quotation mark to its last, since quotations nest."""


@dataclass(frozen=True)
class HashedIds:
    """`17850` and `17850.0` are one id: kgrec reads either as the first, and release 0.1.0 stored it as it came."""

    salt: str
    hashes: frozenset[str]
    lengths: frozenset[int]
    """Of the ids, to find them within a text."""

    @classmethod
    def of(cls, users: Iterable[str]) -> "HashedIds":
        return cls(secrets.token_hex(16), frozenset(), frozenset()).plus(users)

    def plus(self, users: Iterable[str]) -> "HashedIds":
        users = list(map(whole_number, users))
        return HashedIds(self.salt, self.hashes.union(map(self._hash, users)), self.lengths.union(map(len, users)))

    def __len__(self) -> int:
        return len(self.hashes)

    def __contains__(self, user: str | None) -> bool:
        user = whole_number(user) if user and "." in user else user
        return user is not None and len(user) in self.lengths and self._hash(user) in self.hashes

    def digest(self) -> str:
        return value_digest(sorted(self.hashes))

    def among(self, users: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Those of a column's distinct values that it holds."""
        return pa.array([user for user in users.unique().to_pylist() if user in self], users.type)

    def flags(self, users: pa.Array | pa.ChunkedArray) -> pa.Array:
        return pc.is_in(users, self.among(users))

    def is_named_in(self, text: str) -> bool:
        """As it is, or as a URL spells it."""
        return any(
            _END.match(form, start + length) and form[start : start + length] in self
            for form in {text, unquote(text)}
            for start in map(re.Match.start, _START.finditer(form))
            for length in self.lengths
        )

    def without_quotes(self, message: str) -> str:
        """A message less the quotations that name one of them. Messages quote all that comes from the data."""
        return _QUOTED.sub(lambda quoted: ERASED if self.is_named_in(quoted[0]) else quoted[0], message)

    def _hash(self, user: str) -> str:
        return blake2b(user.encode(errors="surrogatepass"), digest_size=16, key=self.salt.encode()).hexdigest()
