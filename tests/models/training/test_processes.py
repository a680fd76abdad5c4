import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from torch.distributed import TCPStore

from kgrec.models.contract import Run
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.fitting import fit_model
from kgrec.models.prkg.model import PrkgDi, PrkgDiSettings
from kgrec.models.testing.planted import planted_dataset
from tests.support.small_network import factors

DATA = planted_dataset(n_users=400).training

LAUNCHED = """
import atexit, json, os, sys, torch
atexit.register(lambda: torch.distributed.is_initialized() and os._exit(3))  # It runs after kgrec's.
from kgrec.models.contract import Run
from kgrec.models.testing.planted import planted_dataset
from tests.support.small_network import factors
model, data = factors(processes=2, epochs=2), planted_dataset().training
model.fit(data, Run(objective="auc"))
with open(sys.argv[1], "w") as file:
    json.dump(model.score_items(data.users(data.positives.indices[:5])).tolist(), file)
"""


def trainers():
    return [child for child in psutil.Process().children() if any("import follow" in word for word in child.cmdline())]


def test_two_processes_reach_the_accuracy_of_one_and_listen_on_loopback_alone(capfd):
    addresses = set()

    def note_addresses(epoch, figures):
        addresses.update(each.laddr.ip for other in trainers() for each in other.net_connections())

    scores = []
    for processes in (1, 2):
        model = PrkgDi(PrkgDiSettings(dim=16, epochs=6, learning_rate=0.02, processes=processes))
        model.fit(DATA, Run(objective="auc", on_epoch=note_addresses))
        scores.append(validation_score(model, DATA, "auc"))
    assert scores[1] == pytest.approx(scores[0], abs=0.01)
    assert scores[1] > 0.8
    assert addresses in ({"127.0.0.1"}, {"::1"})
    assert not trainers()
    assert capfd.readouterr() == ("", "")


def test_gradients_add_up_to_those_of_one_process_even_when_a_share_is_empty():
    settings = {"epochs": 2, "loss": "softmax", "batch_size": DATA.positives.nnz - 1, "item_bias": True}
    alone, together = factors(dropout=0, **settings), factors(dropout=0, processes=2, **settings)
    for model in (alone, together):
        model.fit(DATA, Run(objective="auc"))
    everyone = DATA.users(np.arange(DATA.n_users))
    np.testing.assert_allclose(together.score_items(everyone), alone.score_items(everyone), atol=1e-4)


def test_a_table_that_is_used_whole_is_shared_too():
    model = fit_model("lightgcn", {"processes": 2, "epochs": 3, "learning_rate": 0.03}, DATA, Run(objective="auc"))
    assert validation_score(model, DATA, "auc") > 0.7


def test_a_lost_process_stops_the_fit_with_one_message():
    def kill_the_other(epoch, figures):
        for other in trainers():
            other.kill()

    with pytest.raises(KgrecError, match="a process training factors stopped"):
        factors(processes=2).fit(DATA, Run(on_epoch=kill_the_other))


def test_launched_processes_end_with_one_model_and_leave_their_group(tmp_path):
    """The test holds the store and sets the variables as torchrun does, but on loopback alone."""
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = TCPStore(host, port, is_master=True, master_listen_fd=listener.detach(), use_libuv=False)
    environment = os.environ | {
        "TORCHELASTIC_RUN_ID": "test",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "MASTER_ADDR": host,
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    launched = [
        subprocess.Popen(
            [sys.executable, "-c", LAUNCHED, tmp_path / rank],
            env=environment | {"RANK": rank},
            cwd=Path(__file__).parents[3],
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(300) for process in launched] == [0, 0]
    finally:
        for process in launched:
            process.kill()
    assert json.loads((tmp_path / "0").read_text()) == json.loads((tmp_path / "1").read_text())
