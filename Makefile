PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark gpu-report quality

demo: .venv/installed
	$(BIN)/nsss sample data/train
	$(BIN)/nsss fit data/train

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

# For instance: make benchmark OPTIONS="--data=data/garden --opensplat=build/opensplat"
benchmark: .venv/installed-for-tests
	$(BIN)/python -m pytest benchmarks -q --benchmark-quiet $(OPTIONS)

# For instance: make quality DATA="data/garden data/bonsai"
quality: .venv/installed-for-tests
	$(BIN)/python -m benchmarks.quality $(DATA) $(OPTIONS)

# Uses the environment that is there. For instance: make gpu-report DATA=data/garden
gpu-report:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_report $(if $(DATA),--data="$(DATA)") $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[video,viewer]"
	touch $@

.venv/installed-for-tests: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ .venv/installed
