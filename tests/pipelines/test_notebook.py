import numpy as np
import pandas as pd
import pytest

from kgrec.models.errors import KgrecError
from kgrec.pipelines.notebook import train


def test_frames_in_and_a_recommender_out(tmp_path):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(80), 12)
    log = pd.DataFrame({"user_id": users, "item_id": users % 2 * 30 + rng.integers(30, size=len(users)), "stars": 5})
    products = pd.DataFrame({"name": [f"Thing {n}" for n in range(60)], "size": [1, "XL"] * 30}).rename_axis("item_id")
    recommender, metrics = train(
        log, products, folder=tmp_path, reading={"ratings": {"threshold": 4}}, models=["popularity", "ease"]
    )
    assert list(metrics.index) == ["ease", "popularity"]
    best = recommender.recommend(user="1", k=1).items[0]
    assert int(best.title.removeprefix("Thing ")) >= 30


def test_someone_elses_settings_are_left_alone(tmp_path):
    (tmp_path / "kgrec.toml").write_text("home = 'x'")
    with pytest.raises(KgrecError, match="will not be overwritten"):
        train(pd.DataFrame(), folder=tmp_path)
