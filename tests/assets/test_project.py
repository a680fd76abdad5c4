import pytest

from kgrec.assets.project import load_project, tuned_path
from kgrec.assets.tracking.registry import Registry
from kgrec.models.errors import KgrecError

FILMS = '[datasets.films]\nratings = { path = "ratings.csv" }\n'


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "kgrec.toml"
    path.write_text(FILMS)
    return path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('hom = "x"\n' + FILMS, "unknown key 'hom'. Did you mean 'home'?"),
        (FILMS + "split = { ratio = [8, 1, 1] }", "datasets.films.split: unknown key 'ratio'. Did you mean 'ratios'?"),
        (FILMS + 'models = ["prkg_di"]', "unknown model 'prkg_di'. Did you mean 'prkg-di'?"),
        (FILMS + 'objective = "ndcg@20"', "Did you mean 'ndcg_at_20'?"),
        (FILMS + 'timezone = "Paris"', "datasets.films.timezone: unknown time zone"),
        (FILMS + "seed = -1", "datasets.films.seed: Input should be greater than or equal to 0, not -1."),
        (FILMS + "[datasets.films.params.prkg-di]\ndims = 8", "params.prkg-di: unknown key 'dims'. Did you mean 'dim'"),
        ("[datasets.films]\nseed = 1", "datasets.films.ratings: this key is required."),
        (FILMS.replace("films", '"../films"'), "may hold only letters"),
        ('tracking_uri = "mlruns"\n' + FILMS, "tracking_uri: give a server"),
        (FILMS + "seed = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_its_key(config, text, message):
    config.write_text(text)
    with pytest.raises(KgrecError) as raised:
        load_project(config).model("films", "prkg-di")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "override", ["sed=1", "seed=-1", "split.ratio=1", "params.prkg-di.dims=8", "spark=3", "datasets.films.seed=x"]
)
def test_a_mistake_in_an_override_is_not_blamed_on_the_file(config, override):
    with pytest.raises(KgrecError, match=f"^The override '{override}': "):
        load_project(config, ["refit=false", override, "params.prkg-di.hops=1"]).model("films", "prkg-di")


def test_a_mistake_in_the_file_is_not_blamed_on_an_override(config):
    config.write_text(FILMS + "[datasets.films.params.prkg-di]\ndims = 8")
    with pytest.raises(KgrecError, match=r"^kgrec\.toml: "):
        load_project(config, ["params.prkg-di.dim=8"]).model("films", "prkg-di")


def test_settings_saved_on_windows_are_read(config):
    config.write_bytes(FILMS.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_project(config).dataset("films").ratings.path == "ratings.csv"


def test_paths_are_relative_to_the_file(config):
    project = load_project(config, ["tracking_uri=sqlite:///own.db"])
    assert project.home == config.parent.resolve() / ".kgrec"
    assert Registry(project, "films").uri == f"sqlite:///{config.parent.resolve() / 'own.db'}"


def test_overrides_reach_the_dataset_or_the_whole_file(config):
    config.write_text(FILMS + FILMS.replace("films", "books"))
    overrides = ["params.prkg-di.dim=8", "objective=auc", "home=elsewhere", "datasets.books.seed=3"]
    project = load_project(config, overrides, only="films")
    assert (project.model("films", "prkg-di").settings.dim, project.dataset("films").objective) == (8, "auc")
    assert (project.dataset("books").objective, project.dataset("books").seed) == ("ndcg_at_20", 3)
    assert project.home.name == "elsewhere"


def test_the_users_settings_win_over_tuned_ones(config):
    config.write_text(FILMS + "[datasets.films.params.prkg-di]\ndim = 8")
    tuned_path(config).write_text("[datasets.films.params.prkg-di]\ndim = 16\nhops = 3")
    settings = load_project(config).model("films", "prkg-di").settings
    assert (settings.dim, settings.hops) == (8, 3)
