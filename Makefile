# Each target sets up what it needs in .venv/, once.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
PEERS_PYTHON ?= 3.11
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup s3 emulators demo test check check-infra docs lock bench gpu

setup: .venv/.horovod .venv/.kernels

s3: .venv/.jars
	$(BIN)/python -m ra_ngcf.lake.jars --s3

emulators: .venv/.emulators

demo: setup
	$(BIN)/ra-ngcf demo demo

test: setup s3
	$(BIN)/pytest -n 2 --dist worksteal --durations 30

check: .venv/.packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It sets nothing up, so that a borrowed GPU spends its time on the tests and the timings.
gpu:
	$(BIN)/python -m benchmarks.gpu

check-infra: setup
	infra/check.sh

docs: .venv/.packages
	$(BIN)/python docs/generate_configuration.py > docs/configuration.md

lock: .venv/.packages
	$(BIN)/uv pip compile --quiet --all-extras --universal --no-header --no-annotate --python-version $(PYTHON_VERSION) pyproject.toml -o requirements.txt

# make bench ONLY="step similarity" runs a few; docs/benchmarks.md names them all.
bench: setup .venv-peers/.ready
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.packages: requirements.txt
	@infra/setup/prerequisites.sh $(PYTHON)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep '^uv==' requirements.txt)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	@grep '^torch==' requirements.txt | cmp -s - .venv/.torch || grep '^torch==' requirements.txt > .venv/.torch
	@touch $@

# Horovod is compiled against torch, so only a new torch builds it again.
.venv/.torch: .venv/.packages ;

.venv/.horovod: .venv/.torch infra/setup/horovod.sh infra/setup/horovod.cmake infra/setup/nvcc.sh
	infra/setup/horovod.sh $(BIN)/python
	@touch $@

.venv/.jars: .venv/.packages ra_ngcf/lake/jars.py ra_ngcf/lake/log4j2.properties
	$(BIN)/python -m ra_ngcf.lake.jars
	@touch $@

.venv/.classes: .venv/.jars infra/setup/classes.sh
	infra/setup/classes.sh $(CURDIR)/$(BIN)/python
	@touch $@

.venv/.kernels: .venv/.classes infra/setup/kernels.sh
	infra/setup/kernels.sh $(BIN)/python
	@touch $@

.venv/.emulators: infra/setup/emulators.sh | .venv/.jars
	infra/setup/emulators.sh $(BIN)/python .venv/emulators
	@touch $@

# RecBole and RecTools each need a NumPy that LensKit refuses, so the peers have three environments.
# That NumPy has no build for our Python.
.venv-peers/.ready: benchmarks/peers/recbole.txt benchmarks/peers/rectools.txt benchmarks/peers/others.txt | .venv/.packages
	for name in recbole rectools others; do \
	  $(BIN)/uv venv --quiet --allow-existing --python $(PEERS_PYTHON) .venv-peers/$$name && \
	  $(BIN)/uv pip install --quiet --python .venv-peers/$$name -r benchmarks/peers/$$name.txt || exit 1; done
	$(BIN)/uv pip install --quiet --python .venv-peers/recbole --no-deps recbole==1.2.1
	@touch $@
