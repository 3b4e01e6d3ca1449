# The development tools need the version in .python-version. Users install on the latest one too.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
LATEST_PYTHON ?= python3.15
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

.PHONY: demo test test-slow check-small check-wheel gpu-check zoo lint install

demo: $(INSTALLED)
	$(BIN)/mmsod demo

test: $(INSTALLED)
	$(PYTEST)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

check-small:
	PYTHON=$(LATEST_PYTHON) small/check.sh

check-wheel:
	PYTHON=$(LATEST_PYTHON) .ci/check_wheel.sh

gpu-check: $(INSTALLED)
	$(BIN)/python benchmarks/gpu_check.py

zoo: $(INSTALLED)
	$(BIN)/python tools/zoo.py $(if $(CONFIGS),--configs $(CONFIGS))
	$(BIN)/python tools/zoo_tables.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py .python-version
	@$(PYTHON) -V || { \
	  echo "$(PYTHON) was not found. Get it from https://www.python.org/downloads/, or with"; \
	  echo "'uv python install $(PYTHON_VERSION)' or 'pyenv install $(PYTHON_VERSION)'. PYTHON=PATH names an installed one."; \
	  exit 1; } >&2
	@[ "$$($(BIN)/python -V 2>/dev/null)" = "$$($(PYTHON) -V)" ] || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --only-binary :all: --no-binary grad-cam -e '.[dev,heic,serve]'
# The scoring oracle pins old NumPy and OpenCV, but runs on current ones.
	$(BIN)/pip install --no-deps pysodmetrics==1.6.2
# A server without libGL needs OpenCV's headless build.
	$(BIN)/python -c 'import cv2' || $(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@
