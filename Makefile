PYTHON ?= python3
BIN := .venv/bin
UV := build/uv/bin/uv

.PHONY: demo test test-bounds test-oldest test-newest lock benchmark gpu-report quality

demo: .venv/installed
	$(BIN)/nsss sample data/train
	$(BIN)/nsss fit data/train

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q $(OPTIONS)

# The tests, with the versions at either end of what setup.cfg allows.
# For instance: make test-bounds PYTHON=python3.13 OPTIONS="tests/files -x"
test-bounds: test-oldest test-newest

test-oldest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-oldest test-newest: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) build/$@
	$(UV) pip install --python build/$@ --resolution $(RESOLUTION) \
		--only-binary :all: --no-binary nsss --editable ".[test]"
	build/$@/bin/pytest -q $(OPTIONS)

# Renews every pin. To change only what setup.cfg now demands: make lock UPGRADE=
UPGRADE ?= --upgrade
lock: $(UV)
	$(UV) pip compile --quiet setup.cfg --extra test --extra cuda12 --universal --python-version 3.11 \
		$(UPGRADE) --no-annotate --custom-compile-command "make lock" --output-file constraints.txt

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

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet uv

# The lock is for CUDA 12, so an environment that has been given CUDA 13 keeps its own CUDA packages.
UNPINNED = $(if $(wildcard .venv/lib/*/site-packages/cupy_cuda13x-*),^(cuda|nvidia)-,^$$)
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint .venv/constraints.txt

# pip would build nsss with the newest setuptools, whatever the constraints say.
.venv/installed: EXTRAS := video,viewer
.venv/installed-for-tests: EXTRAS := test
.venv/installed .venv/installed-for-tests: setup.cfg constraints.txt | $(BIN)/python
	grep -Ev '$(UNPINNED)' constraints.txt > .venv/constraints.txt
	$(PIP_INSTALL) setuptools
	$(PIP_INSTALL) --no-build-isolation --editable ".[$(EXTRAS)]"
	touch $@ .venv/installed
