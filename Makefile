PYTHON ?= python3
BIN := .venv/bin
# Each file records that .venv holds kgrec with some of its extras.
PRODUCT := .venv/.installed
SERVICES := .venv/.installed-services
TOOLS := .venv/.installed-tools

.PHONY: install demo test lint bench up java

install: $(PRODUCT)

$(PRODUCT): PACKAGE := .
$(SERVICES): PACKAGE := .[postgres,s3]
$(TOOLS): PACKAGE := .[dev]

$(PRODUCT) $(SERVICES) $(TOOLS): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("kgrec needs Python 3.11 to 3.14. Name one: make PYTHON=python3.11")'
	@$(PYTHON) -m venv .venv
	@$(BIN)/python infra/install.py --editable "$(PACKAGE)"
	@touch $@ $(PRODUCT)

# kgrec checks the version itself. This spares the install where there is no Java at all.
java:
	@command -v "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" >/dev/null || { \
	  echo "Spark needs Java 17 or later. Install it with 'sudo apt-get install openjdk-17-jre-headless' (21 on Debian 13) or 'brew install --cask temurin@17'." >&2; \
	  exit 1; }

demo: java install
	@$(BIN)/kgrec demo

test: java $(TOOLS)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# mypy and import-linter need the three folders under their installed names.
lint: $(TOOLS)
	@mkdir -p .typing/kgrec
	@for package in models assets pipelines; do ln -sfn ../../$$package .typing/kgrec/$$package; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=.typing $(BIN)/lint-imports
	$(BIN)/mypy

PEERS := benchmarks/work/peers

$(PEERS):
	bash benchmarks/peers/install.sh $@

bench: java $(TOOLS) $(PEERS)
	$(BIN)/python -m benchmarks.all

up: java $(SERVICES)
	$(BIN)/python -m infra.up $(ARGS)
