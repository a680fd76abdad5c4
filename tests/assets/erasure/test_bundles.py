import numpy as np

from kgrec.assets.erasure.bundles import erase_from_bundle
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Run
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import bundle_of, planted_dataset


def test_the_record_of_the_events_that_a_model_saw_goes_with_a_user(tmp_path):
    dataset = planted_dataset()
    model = fit_model("prkg-di", {"dim": 8, "epochs": 1}, dataset.training, Run())
    bundle_of(model, dataset).save(tmp_path)
    assert Bundle.load(tmp_path).model.seen is not None
    erase_from_bundle(tmp_path, {dataset.users.ids[0]})
    erased, users = Bundle.load(tmp_path).model, dataset.training.users(np.arange(1, 9))
    assert erased.seen is None
    np.testing.assert_allclose(erased.score_items(users), model.score_items(users), atol=1e-5)
