PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
STUBS := planner_pb2.py planner_pb2.pyi planner_pb2_grpc.py planner_pb2_grpc.pyi
protoc = PATH="$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto proto/epcc/v1/planner.proto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1)

.PHONY: demo test lint bench stubs gym-pusht

demo: .venv/.all
	$(BIN)/epcc demo

test: lint gym-pusht
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call protoc,$$fresh) && \
	for stub in $(STUBS); do \
		cmp "$$fresh/epcc/v1/$$stub" "proto/epcc/v1/$$stub" || { echo "The stubs are stale. Run: make stubs"; exit 1; }; \
	done

bench: .venv/.dev
	$(BIN)/epcc bench solver

stubs: .venv/.dev
	$(call protoc,proto)

gym-pusht: .venv-gym-pusht/.ready

.venv/.torch:
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	touch $@

.venv/.all: .venv/.torch pyproject.toml
	$(PIP) -e '.[all]'
	touch $@

# stable-worldmodel's CEM needs none of the package's many dependencies.
.venv/.dev: .venv/.torch pyproject.toml
	$(PIP) -e '.[dev]'
	$(PIP) --no-deps stable-worldmodel==0.1.1
	touch $@ .venv/.all

# gym-pusht needs an older pymunk, so it lives apart, with the light client alone.
.venv-gym-pusht/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-gym-pusht
	.venv-gym-pusht/bin/pip install --quiet --disable-pip-version-check -e . gym-pusht==0.1.8 'pymunk<7'
	touch $@

# Rebuilds the shipped weights: make -j2 pretrained DEMOS=path/to/pusht_cchi_v7_replay.zarr
DEMOS ?= ../shared/data/pusht_cchi_v7_replay.zarr
CREDIT := Human demonstrations by Chi et al., Diffusion Policy (arXiv 2303.04137); MIT licence
train = $(BIN)/epcc train $(1) --demos "$(DEMOS)" --credit "$(CREDIT)"

.PHONY: pretrained pretrained-imitation
.PRECIOUS: runs/%-play.zarr

pretrained: pretrained-pusht pretrained-slippery-pusht pretrained-imitation

runs/%-play.zarr: | .venv/.all
	$(BIN)/epcc collect $* --out $@

pretrained-%: runs/%-play.zarr
	$(call train,$*) --play $< --out models/epcc/models/pretrained/$*
	mv models/epcc/models/pretrained/$*-prediction-error.png docs/images/

pretrained-imitation: .venv/.all
	$(call train,pusht) --method dp --out sim/epcc/bench/pretrained/pusht
