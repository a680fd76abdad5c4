"""A model that is reduced to a twin holds less, and gives the same refit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kgrec.models.fitting import refit_model
from kgrec.models.testing.contract import RUN, ModelContract, log, ratings


@pytest.mark.parametrize(
    ("name", "dataset"), [("prkg-di", log), ("transe-cf", log), ("fusion", log), ("fusion", ratings)]
)
def test_a_reduced_twin_gives_the_same_refit(name, dataset):
    twin, data = type("Quick", (ModelContract,), {"model": name}).fit(dataset().training), dataset().everything()
    users = data.users(np.arange(20))
    expected = refit_model(twin, data, RUN).score_items(users)
    twin.reduce_to_twin()
    assert_allclose(refit_model(twin, data, RUN).score_items(users), expected, atol=1e-4)


def test_prkg_di_keeps_little_more_than_its_parameters():
    twin = type("Quick", (ModelContract,), {"model": "prkg-di"}).fit(ratings().training)
    before = sum(array.nbytes for array in twin.state().values())
    twin.reduce_to_twin()
    assert sum(array.nbytes for array in twin.state().values()) < before / 2
