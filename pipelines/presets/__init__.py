"""The commented settings files that `kgrec init` writes."""

import re
from importlib.resources import files
from string import Template

from kgrec.models.errors import KgrecError, unknown_name

PRESETS = ("lastfm", "book-crossing", "ml-20m", "ml-1m", "ml-100k", "ml-latest-small", "amazon-movies")
_EXAMPLES = {"ratings": "ratings.csv", "items": "movies.csv", "graph": "films.nt.gz", "links": "links.tsv"}


def preset_text(name: str) -> str:
    if name not in PRESETS:
        raise KgrecError(unknown_name("preset", name, PRESETS))
    template = _template(name)
    if "paper_settings" not in template.get_identifiers():
        return template.template
    from kgrec.pipelines.presets.papers import PRKG_DI_PROTOCOL, paper_settings

    return template.substitute(paper_protocol=PRKG_DI_PROTOCOL, paper_settings=paper_settings(name))


def own_data_text(sources: dict[str, dict[str, str]], folder_name: str) -> str:
    """The file for someone's own data. A source that was not found is an example, in a comment."""
    import tomlkit

    sources = {"ratings": {"path": _EXAMPLES["ratings"]}} | sources
    lines = {kind: f'# {kind} = {{ path = "{path}" }}' for kind, path in _EXAMPLES.items()}
    for kind, keys in sources.items():
        lines[kind] = (
            f"{kind} = {{ {', '.join(f'{key} = {tomlkit.string(path).as_string()}' for key, path in keys.items())} }}"
        )
    # The manual's examples, which start from a ratings.csv, call their dataset "films".
    is_example = sources["ratings"].get("path") == _EXAMPLES["ratings"]
    name = "films" if is_example else "-".join(re.findall("[a-z0-9]+", folder_name.lower())) or "data"
    return _template("own-data").substitute(lines, name=name)


def _template(name: str) -> Template:
    return Template(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))
