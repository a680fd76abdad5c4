from concurrent.futures import ThreadPoolExecutor

import pytest

from kgrec.assets.events.log import EventLog, Posted
from kgrec.assets.project import load_project
from kgrec.assets.tables import SCHEMAS
from kgrec.models.errors import KgrecError
from kgrec.models.serving.events import Event


@pytest.fixture
def project(tmp_path):
    (tmp_path / "kgrec.toml").write_text('home = "my home #1?"\n[datasets.shop]\nratings = { path = "events.csv" }')
    return load_project(tmp_path / "kgrec.toml")


@pytest.fixture
def log(project):
    return EventLog(project, "shop")


def test_reading_an_absent_log_creates_nothing(log, project):
    assert (log.of("ann"), log.users(), log.digest(), log.forget(["ann"])) == ([], [], "", 0)
    assert log.table() == SCHEMAS["ratings"].empty_table()
    assert not project.home.exists()


def test_another_reader_gets_the_events_in_order_of_time(log, project):
    late, early = Event("tea", "purchase", 2000, None, 3.0), Event("cup", "rating", 1000, 4.5)
    assert log.add([Posted("ann", late, session="s1"), Posted("ann", early), Posted("bob", late)]) == 3
    other = EventLog(project, "shop")
    assert (other.of("ann"), other.users()) == ([early, late], ["ann", "bob"])
    first = {"user": "ann", "line": 1, "session": "s1", "label": None, "part": None}
    assert other.table().to_pylist()[0] == first | late._asdict()


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        (Posted("ann", Event("tea", "view", 5)), Posted("ann", Event("tea", "view", 5)), 0),
        (Posted("ann", Event("tea", "view", 5)), Posted("ann", Event("tea", "view", 6)), 1),
        (Posted("ann", Event("tea", "view")), Posted("ann", Event("tea", "view")), 0),
        (Posted("ann", Event("tea", "view")), Posted("ann", Event("tea", "cart")), 1),
        (Posted("ann", Event("tea", "view"), "1"), Posted("ann", Event("tea", "view", 6), "1"), 0),
        (Posted("ann", Event("tea", "view"), "1"), Posted("ann", Event("tea", "view"), "2"), 1),
        (Posted("ann", Event("tea", "order"), "1"), Posted("ann", Event("cup", "order"), "1"), 1),
    ],
)
def test_an_event_that_is_sent_twice_counts_once(log, first, second, new):
    log.add([first])
    before = log.digest()
    assert log.add([second, second]) == new
    assert (len(log.table()), log.digest() != before) == (1 + new, bool(new))


def test_writers_that_start_together_lose_and_repeat_nothing(project):
    def post(number):
        return EventLog(project, "shop").add([Posted("ann", Event(str(item), "view")) for item in (number, "same")])

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(post, range(6))) == 7


def test_forgetting_leaves_no_trace_while_a_service_holds_the_log(log, project):
    log.add([Posted(user, Event(str(item), "view")) for item in range(300) for user in ("secret-ann", "bob")])
    before = log.digest()
    assert EventLog(project, "shop").forget(["secret-ann", "nobody"]) == 300
    assert (log.of("secret-ann"), len(log.of("bob")), log.digest() != before) == ([], 300, True)
    assert not any(b"secret-ann" in file.read_bytes() for file in log.path.parent.iterdir())


def test_a_folder_that_cannot_be_written_is_read_and_refuses_events(log, monkeypatch):
    log.add([Posted("ann", Event("tea", "view", 5))])
    log.close()
    monkeypatch.setattr("os.access", lambda path, mode: False)  # Permissions do not bind root.
    assert log.of("ann") == [Event("tea", "view", 5)]
    with pytest.raises(KgrecError, match="cannot be written"):
        log.add([Posted("ann", Event("cup", "view", 5))])
