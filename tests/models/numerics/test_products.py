import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from kgrec.models.numerics.products import dense_product, inner_products, product_at, strongest_product
from kgrec.models.numerics.topk import NO_ITEM


@st.composite
def factors(draw):
    """Of whole numbers, so that sums are exact and many tie."""
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    shapes = (draw(st.integers(0, 5)), 12), (12, draw(st.sampled_from([1, 9, 700])))
    left, right = (random.integers(-1, 4, shape) * (random.random(shape) < random.random() ** 3) for shape in shapes)
    return csr_array(left.astype(np.float32)), csr_array(right.astype(np.float32)), left @ right, random


@given(factors(), st.integers(0, 30))
def test_each_form_gives_the_entries_of_the_plain_product(drawn, n_places):
    left, right, product, random = drawn
    columns = random.integers(product.shape[1], size=(len(product), n_places))
    np.testing.assert_array_equal(dense_product(left, right), product)
    np.testing.assert_array_equal(product_at(left, right, columns), np.take_along_axis(product, columns, 1))
    np.testing.assert_array_equal(inner_products(left, right.T.tocsr(), columns), product_at(left, right, columns))


@given(factors(), st.integers(1, 12), st.booleans())
def test_the_strongest_are_the_largest_positive_entries_of_the_flagged_columns(drawn, k, is_filtered):
    left, right, product, random = drawn
    flags = random.random(product.shape[1]) < (0.5 if is_filtered else 1)
    columns, values = strongest_product(left, right, k, flags if is_filtered else None)
    for row, found, sums in zip(product, columns, values, strict=True):
        found, sums = found[found != NO_ITEM], sums[found != NO_ITEM]
        assert len(set(found)) == len(found) and flags[found].all()
        assert sums.tolist() == row[found].tolist()
        assert sorted(sums) == sorted(row[flags & (row > 0)])[-k:]
