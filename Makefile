PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
RESULTS ?= benchmarks/results

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
NATIVE = $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu')
# An isolated build downloads torch again. Only with a GPU is that worth it: it can fetch nvcc too.
ISOLATION := $(if $(shell command -v nvidia-smi),,--no-build-isolation)

.PHONY: demo test lint install gpu-check gpu-wheels

demo: $(INSTALLED)
	$(BIN)/lightning fit --config recipes/mdnn_demo.yaml

test: $(INSTALLED)
	PATH="$(abspath $(BIN)):$$PATH" python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): pyproject.toml $(wildcard setup*.py) $(shell find csrc -type f)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet '$(TORCH)' 'setuptools>=77' ninja numpy
	PATH="$(abspath $(BIN)):$$PATH" pip install --quiet $(ISOLATION) -e '.[dev]'
	touch $@

# All that needs a GPU, with the packages that $(PYTHON) already has and no network.
# `make gpu-wheels` fetches what such a machine usually lacks.
gpu-check:
	PYTHON=$(PYTHON) RESULTS=$(RESULTS) bash .ci/gpu-check

gpu-wheels:
	$(PYTHON) -m pip wheel --wheel-dir .whl --no-deps \
		docstring-parser 'jsonargparse<5' omegaconf platformdirs plyfile typeshed-client
