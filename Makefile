PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install

.PHONY: demo test lint bench

demo: .venv/.demo
	$(BIN)/streamproc demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/openvino .venv/supervision
	$(BIN)/python -m benchmarks.figures $(ARGS)

# OpenVINO would change which runtime everything else uses, and supervision brings its own OpenCV.
.venv/openvino: .venv/.dev
	$(INSTALL) --quiet --upgrade --target $@ --no-deps --constraint constraints.txt openvino openvino-telemetry
	touch $@

.venv/supervision: .venv/.dev
	$(INSTALL) --quiet --upgrade --target $@ supervision==0.25.1
	touch $@

# Each stamp is named after the extra that it installs.
.venv/.demo .venv/.dev: .venv/.%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streamproc needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo 'Installing into .venv; this takes a minute or two'
	$(INSTALL) --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
