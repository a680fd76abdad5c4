from dataclasses import replace

import numpy as np
import pytest

from kgrec.assets.stages.loading import load_catalogue, load_dataset
from kgrec.assets.training.embedding import VECTORS
from kgrec.assets.training.results import protocol_counts, protocol_warnings, sample_notes
from kgrec.models.data.dataset import Part
from kgrec.models.errors import KgrecError
from kgrec.models.testing.planted import planted_dataset, planted_log
from tests.support.stage_outputs import store
from tests.support.stored import bring_up, stored_workspace


def test_items_that_share_an_unknown_entity_are_not_editions(tmp_path):
    links = [("a", "TBD", "not in graph"), ("b", "TBD", "not in graph"), ("c", "m.1", "given"), ("d", "m.1", "given")]
    folder = store(tmp_path, links=links, triples=[("m.1", "genre", "m.2", False)], entities=[])
    catalogue = load_catalogue({"links": folder, "triples": folder}, keep_unlinked=False)
    assert catalogue.graph.editions.tolist() == [0, 1, 2, 2]


def with_only_new_users_in_test(dataset, first_new):
    others = np.where(dataset.parts == Part.TEST, Part.TRAIN, dataset.parts)
    return replace(dataset, parts=np.where(dataset.rows.users >= first_new, Part.TEST, others))


def test_a_test_part_of_newcomers_alone_is_refused(tmp_path):
    workspace = stored_workspace(tmp_path, with_only_new_users_in_test(planted_dataset(), 150))
    with pytest.raises(KgrecError, match="the test part needs a positive"):
        load_dataset(workspace.stored_inputs(), keep_unlinked=True)


def test_metrics_that_cover_few_test_rows_carry_a_warning():
    dataset = planted_dataset()
    assert protocol_warnings(protocol_counts(dataset)) == []
    assert (
        "users new since training"
        in protocol_warnings(protocol_counts(replace(dataset, n_users_until=(50, 200, 200, 200))))[0]
    )


def test_a_training_part_of_anonymous_rows_alone_is_refused(tmp_path):
    log = planted_log()
    anonymous = log.with_parts(log.parts, (log.parts != Part.TRAIN) | (log.rows.users < 0))
    with pytest.raises(KgrecError, match="no like in the training part has a user"):
        load_dataset(stored_workspace(tmp_path, anonymous).stored_inputs(), keep_unlinked=True)


@pytest.mark.parametrize("dataset", [planted_dataset(), planted_log()], ids=["random", "time"])
def test_a_large_test_is_sampled_and_says_so(tmp_path, dataset):
    everyone = dataset.holdout(Part.TEST).numbers
    sampled = stored_workspace(tmp_path, dataset, "test_users=50").stored_dataset()
    asked, counts = sampled.holdout(Part.TEST), protocol_counts(sampled)
    assert len(asked) == 50
    assert set(asked.pairs.users) <= set(asked.numbers) < set(everyone)
    assert f"50 of {len(everyone)} users" in sample_notes(counts)[0]
    assert not protocol_warnings(counts)
    assert not sample_notes(protocol_counts(stored_workspace(tmp_path, dataset, "test_users=all").stored_dataset()))


@pytest.mark.parametrize(("dataset", "is_read"), [(planted_dataset(), True), (planted_log(), False)])
def test_an_embedding_is_trained_only_if_a_model_reads_it_under_the_split(tmp_path, dataset, is_read):
    workspace = stored_workspace(tmp_path, dataset, 'models=["fusion"]', "params.fusion.embedding_dim=4")
    assert (bring_up(workspace, "embeddings")[0].folder / VECTORS).exists() == is_read
