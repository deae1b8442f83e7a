PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
STUBS := planner_pb2.py planner_pb2.pyi planner_pb2_grpc.py planner_pb2_grpc.pyi
protoc = PATH="$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto proto/epcc/v1/planner.proto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1)

.PHONY: demo test lint bench stubs gym-pusht franky-sim lerobot

demo: .venv/.all
	$(BIN)/epcc demo

test: lint gym-pusht franky-sim lerobot clients/node/node_modules
	$(BIN)/pytest -n 2 --dist loadfile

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

franky-sim: .venv-franky-sim/.ready

lerobot: .venv-lerobot/.ready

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

# franky-sim brings 650 MB of its own. Its tests need Linux's network namespaces.
.venv-franky-sim/.ready:
	$(PYTHON) -m venv .venv-franky-sim
	.venv-franky-sim/bin/pip install --quiet --disable-pip-version-check franky-sim==1.0.4
	touch $@

# LeRobot with only what its dataset writer runs. The rest would bring an older torch, and gigabytes of CUDA.
# With numpy 2.4 it cannot write a feature of one value.
.venv-lerobot/.ready:
	$(PYTHON) -m venv .venv-lerobot
	.venv-lerobot/bin/pip install --quiet --disable-pip-version-check --no-compile av==15.1.0 datasets==4.8.5 \
		huggingface-hub==0.35.3 numpy==2.2.6 pandas==3.1.2 pillow==13.0.0 pyarrow==27.0.0
	.venv-lerobot/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps lerobot==0.4.4
	touch $@

# Without npm, the Node client's tests skip.
clients/node/node_modules: clients/node/package-lock.json
	if command -v npm >/dev/null; then npm ci --prefix clients/node --ignore-scripts --no-audit --no-fund && touch $@; fi

# Rebuilds the shipped weights: make pretrained DEMOS=path/to/pusht_cchi_v7_replay.zarr
DEMOS ?= ../shared/data/pusht_cchi_v7_replay.zarr
CREDIT := Human demonstrations by Chi et al., Diffusion Policy (arXiv 2303.04137); MIT licence
HUMAN := --demos "$(DEMOS)" --credit "$(CREDIT)"
SCRIPTED := --demos runs/cube-pixels-demos.zarr
BUNDLES := models/epcc/models/pretrained
IMITATION := sim/epcc/bench/pretrained
TRAIN := $(BIN)/epcc train

.PHONY: pretrained

runs/%-play.zarr: | .venv/.all
	$(BIN)/epcc collect $* --out $@

runs/%-demos.zarr: | .venv/.all
	$(BIN)/epcc collect $* --demos --out $@

# Each table gets starts of its own.
TABLES := $(foreach seconds,0 0.15 0.4 0.65 1.2,runs/coasting-$(seconds).zarr)
runs/coasting-%.zarr: | .venv/.all
	$(BIN)/epcc collect pusht --coasting $* --steps 130000 --seed $(subst .,,$*) --out $@

# A recording with pixels serves the task without them too. The two Push-T tables look alike, so they share an encoder.
pretrained: $(TABLES) $(foreach name,pusht-pixels-play slippery-pusht-pixels-play cube-pixels-play cube-pixels-demos,runs/$(name).zarr)
	$(TRAIN) pusht $(HUMAN) --play runs/pusht-pixels-play.zarr --out $(BUNDLES)/pusht
	$(TRAIN) pusht $(HUMAN) --tables $(addprefix --play=,$(TABLES)) --contours $(BUNDLES)/pusht --out $(BUNDLES)/any-table
	$(TRAIN) slippery-pusht $(HUMAN) --play runs/slippery-pusht-pixels-play.zarr --out $(BUNDLES)/slippery-pusht
	$(TRAIN) slippery-pusht-pixels $(HUMAN) --play runs/slippery-pusht-pixels-play.zarr --out $(BUNDLES)/slippery-pusht-pixels
	$(TRAIN) pusht-pixels $(HUMAN) --play runs/pusht-pixels-play.zarr --encoder $(BUNDLES)/slippery-pusht-pixels --out $(BUNDLES)/pusht-pixels
	$(TRAIN) cube $(SCRIPTED) --play runs/cube-pixels-play.zarr --out $(BUNDLES)/cube
	$(TRAIN) cube-pixels $(SCRIPTED) --play runs/cube-pixels-play.zarr --out $(BUNDLES)/cube-pixels
	$(TRAIN) pusht --method dp $(HUMAN) --out $(IMITATION)/pusht
	$(TRAIN) pusht-pixels --method dp $(HUMAN) --encoder $(BUNDLES)/pusht-pixels --out $(IMITATION)/pusht-pixels
	$(TRAIN) cube --method dp $(SCRIPTED) --out $(IMITATION)/cube
	$(TRAIN) cube-pixels --method dp $(SCRIPTED) --encoder $(BUNDLES)/cube-pixels --out $(IMITATION)/cube-pixels
	set -e; for method in sail skip sup; do for view in "" -pixels; do \
		$(TRAIN) pusht$$view --method $$method $(HUMAN) --out $(IMITATION)/$$method/pusht$$view; \
		$(TRAIN) cube$$view --method $$method $(SCRIPTED) --out $(IMITATION)/$$method/cube$$view; \
	done; done
	mv $(BUNDLES)/*.png runs/

.PHONY: ablations

# What Play+Goal and Expert-Only learn from the demonstrations. They lean on the bundles, so run it after `pretrained`.
ablations: runs/cube-pixels-demos.zarr
	for task in pusht pusht-pixels; do $(BIN)/epcc train-ablations $$task --demos "$(DEMOS)" || exit; done
	for task in cube cube-pixels; do $(BIN)/epcc train-ablations $$task $(SCRIPTED) || exit; done
