import json

import pytest

from kgrec.models.bundle import Bundle
from kgrec.models.contract import Run
from kgrec.models.errors import KgrecError
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import bundle_of, planted_dataset


def test_a_newer_format_is_refused(tmp_path):
    dataset = planted_dataset()
    bundle_of(fit_model("popularity", None, dataset.training, Run()), dataset).save(tmp_path)
    description = tmp_path / "bundle.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 99}))
    with pytest.raises(KgrecError, match=r"format 99.*Upgrade"):
        Bundle.load(tmp_path)
