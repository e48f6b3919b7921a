PYTHON ?= python3
BIN := .venv/bin
# For example: make run ARGS="--port 9000", or make test ARGS="-k sqlite"
ARGS ?=
# Without bytecode, each process that a test starts would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test lint drills bench screenshots

run: .venv/installed
	$(BIN)/casehook serve $(ARGS)

demo: .venv/installed
	$(BIN)/casehook demo $(ARGS)

# Four workers even on two cores: the tests spend much of their time waiting for servers.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses=4 --dist=worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

drills: .venv/installed-dev
	$(BIN)/pytest tests/drills --full-drills -s $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: .venv/installed-dev
	$(BIN)/python -m tests.browser.screenshots $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[postgres]'
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
