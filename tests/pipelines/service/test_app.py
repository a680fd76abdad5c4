import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models import Recommender
from kgrec.pipelines.service.app import create_app
from kgrec.pipelines.service.follower import Follower
from tests.support.served import films_project, registry_in, served_bundle
from tests.support.servers import hosting

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    project = films_project(tmp_path_factory.mktemp("films"), registry_in(tmp_path_factory.getbasetemp()))
    with hosting(create_app(Follower(project, "films", "ease"))) as client:
        yield client


@pytest.mark.parametrize(
    ("route", "request_"),
    [
        ("recommend", {"user": "007", "k": 3, "explain": True}),
        ("recommend", {"user": 42}),
        ("recommend", {"liked": ["Film 2", "zzzz"], "only": ["i008", "i014", "i020"], "exclude": ["i014"]}),
        ("recommend", {"session": ["i002", "i008"], "where": ["item > 'i010'", "item < 'i050'"], "offset": 2}),
        ("recommend", {"user": "007", "max_per": "available=3", "boost": "item > 'i100': 9", "attributes": "title"}),
        ("similar", {"item": "film 3", "k": 4}),
        ("explain", {"user": "u001", "item": "i019"}),
    ],
)
def test_the_service_answers_as_the_python_api_does(client, route, request_):
    result = getattr(Recommender(served_bundle()), route)(**request_)
    expected = json.loads(json.dumps(asdict(result))) | {"version": "1"}
    assert client.post(f"/{route}", json=request_).json() == expected
    assert client.get(f"/{route}", params=request_).json() == expected


def test_pairs_are_scored(client):
    reply = client.post("/score", json={"pairs": [{"user": "u001", "item": "Film 7"}]}).json()
    assert reply["scores"] == [asdict(Recommender(served_bundle()).score([("u001", "i007")])[0])]


def test_health_names_what_is_served(client):
    health = client.get("/health").json()
    assert (health["status"], health["version"], health["model"]) == ("ok", "1", "ease")


def test_openapi_describes_every_route_and_no_page_loads_scripts(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) >= {"/recommend", "/similar", "/explain", "/score", "/events", "/health", "/metrics"}
    assert {"user", "where"} <= {each["name"] for each in paths["/recommend"]["get"]["parameters"]}
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("recommend", '{"k": 0}', 422, "k: Input should be greater than or equal to 1"),
        ("recommend", '{"k": 1000000}', 422, "less than or equal to 1000"),
        ("recommend", '{"k": NaN}', 422, "k: "),
        ("recommend", '{"k": 51, "explain": true}', 422, "at most 50"),
        ("recommend", '{"usr": "u001"}', 422, "Did you mean 'user'"),
        ("recommend", '{"user": "\\ud800"}', 422, "user: "),
        ("recommend", '{"\\ud800": 1}', 422, "not valid Unicode"),
        ("recommend", '{"user": ', 422, "not JSON"),
        ("recommend", "", 422, "body: Field required"),
        pytest.param("recommend", "[" * 100_000, 400, "parsing the body", id="deep"),
        pytest.param("recommend", json.dumps({"liked": ["i001"] * 2001}), 422, "at most 2000", id="many"),
        pytest.param("recommend", json.dumps({"user": "u" * 501}), 422, "at most 500", id="long"),
        pytest.param("recommend", " " * 1_000_001, 413, "1,000,000 bytes", id="huge"),
        pytest.param("recommend", iter([b" " * 600_000] * 2), 413, "1,000,000 bytes", id="chunked"),
        ("recommend", '{"where": "prise < 3"}', 422, "unknown column 'prise'"),
        ("recommend", '{"where": "title < "}', 422, "cannot be read"),
        ("recommend", '{"max_per": "brand"}', 422, "as in brand=2"),
        ("recommend", '{"version": "nightly"}', 422, "unknown alias"),
        ("events", '{"item": "i001"}', 422, "needs a `user` or a `session`"),
        ("events", '[{"user": 1, "item": 2, "event": "wink"}]', 422, "'wink' is unknown"),
        ("events", '{"user": 1, "item": 2, "time": "2999-01-01"}', 422, "in the future"),
        ("similar", '{"item": "Flim 101"}', 404, "Did you mean 'Film 101'"),
        ("explain", '{"user": "u001"}', 422, "item: Field required"),
        ("score", '{"pairs": [{"user": "u001"}]}', 422, "pairs.0.item: Field required"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(client, route, body, status, cause):
    reply = client.post(f"/{route}", content=body, headers=JSON)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_a_form_is_told_to_be_json(client):
    reply = client.post("/recommend", data={"user": "u001"})
    assert reply.status_code == 415
    assert "application/json" in reply.json()["detail"]


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("i001")
keys = st.sampled_from(
    [
        "user",
        "liked",
        "item",
        "k",
        "only",
        "exclude",
        "explain",
        "pairs",
        "where",
        "max_per",
        "boost",
        "session",
        "offset",
        "attributes",
        "time",
        "rating",
    ]
)


@given(
    route=st.sampled_from(["recommend", "similar", "explain", "score", "events"]),
    body=st.dictionaries(
        keys, scalars | st.lists(scalars, max_size=3) | st.dictionaries(keys, scalars, max_size=2), max_size=3
    ),
)
def test_no_json_body_is_a_server_error(client, route, body):
    assert client.post(f"/{route}", content=json.dumps(body), headers=JSON).status_code in (200, 404, 422)
