"""Every model of kgrec, and the manual's example of a user's own, under the tests that users import."""

from kgrec.models import testing
from kgrec.models.zoo import MODELS, model_class

IMPERSONAL = ("popularity", "trending", "buy-again")

for name in MODELS:
    title = f"Test{name.title().replace('-', '')}"
    globals()[title] = type(title, (testing.ModelContract,), {"model": name, "is_personal": name not in IMPERSONAL})


class TestOwnModel(testing.ModelContract):
    model = "tests.support.own_model:CoLikes"


def test_every_model_with_settings_can_be_tuned():
    assert [name for name in MODELS if not model_class(name).search_space] == ["popularity"]
