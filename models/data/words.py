"""The words of items' titles and descriptions, as vectors."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.data.catalogue import Catalogue

LONGEST_TEXT = 2000
COMMONEST_SHARE = 0.3


def item_texts(catalogue: Catalogue) -> list[str]:
    """Each item's title and the start of its description. A title that is only the id says nothing."""
    titles = ["" if title == item else title for item, title in zip(catalogue.items.ids, catalogue.titles, strict=True)]
    if catalogue.attributes is None or "description" not in catalogue.attributes.column_names:
        return titles
    descriptions = catalogue.attributes["description"].to_pylist()
    return [f"{title} {text or ''}"[:LONGEST_TEXT] for title, text in zip(titles, descriptions, strict=True)]


def word_vectors(texts: Sequence[str]) -> csr_array:
    """[len(texts), words] TF-IDF vectors of unit length, over the words that some texts share and most lack."""
    if not any(texts):
        return csr_array((len(texts), 0), dtype=np.float32)
    from sklearn.feature_extraction.text import TfidfVectorizer  # Scoring a saved model never pays for this import.

    most = max(2, int(COMMONEST_SHARE * len(texts)))
    vectoriser = TfidfVectorizer(min_df=2, max_df=most, strip_accents="unicode", sublinear_tf=True, dtype=np.float32)
    try:
        return csr_array(vectoriser.fit_transform(texts))
    except ValueError:  # No word is left.
        return csr_array((len(texts), 0), dtype=np.float32)
