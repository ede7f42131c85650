# `make demo` and `make test` set up all they need, inside this folder. See docs/development.md.

# The Reverb set where Reverb has a wheel, and the current set elsewhere.
SET ?= $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),reverb,current)
PYTHON_reverb := 3.11
PYTHON_current := 3.12
PYTHON_lowest := 3.11
ifndef PYTHON_$(SET)
$(error SET is "$(SET)". Choose current, reverb or lowest)
endif

VENV := .venv-$(SET)
BIN := $(VENV)/bin
UV := .venv-uv/bin/uv
UV_VERSION := 0.13.15
TORCH_VERSION := 2.13.0
PYTEST_FLAGS ?= --numprocesses=2 --dist=loadfile --no-loadscope-reorder

# uv trusts what the system trusts, and downloads a Python only if neither the path nor pyenv has a suitable one.
export UV_SYSTEM_CERTS ?= true
PYENV_PATH := $(shell for bin in "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/*/bin; do printf ':%s' "$$bin"; done)

.PHONY: demo docs test benchmark lint format setup lock clean

demo: setup
	$(BIN)/python experiments/demo.py

docs:
	$(MAKE) setup SET=current
	.venv-current/bin/mkdocs build

test: lint
	$(BIN)/python -m pytest $(PYTEST_FLAGS) $(if $(QUICK),-m "not slow")

benchmark: setup .venv-peer/.ready
	$(BIN)/python -m benchmarks.speed --peer=.venv-peer/bin/python $(if $(RESULTS),--results='$(RESULTS)') $(WORK)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

setup: $(VENV)/.ready

$(VENV)/.ready: requirements/$(SET).txt setup.py | $(UV)
	PATH="$$PATH$(PYENV_PATH)" $(UV) venv --quiet --allow-existing --no-project --python '$(PYTHON_$(SET))' $(VENV)
	$(UV) pip sync --quiet --compile-bytecode --python $(VENV) $<
	$(UV) pip install --quiet --python $(VENV) --no-deps --no-build-isolation --editable .
	touch $@

# PyPI's PyTorch for Linux is a CUDA build of several gigabytes. pip may know of a CPU build; if not, PyTorch has one.
.venv-peer/.ready: requirements/peer.txt | $(UV)
	PATH="$$PATH$(PYENV_PATH)" $(UV) venv --quiet --allow-existing --no-project --seed --python 3.11 .venv-peer
	.venv-peer/bin/pip install --quiet torch==$(TORCH_VERSION)+cpu \
		|| .venv-peer/bin/pip install --quiet torch==$(TORCH_VERSION) --index-url https://download.pytorch.org/whl/cpu
	.venv-peer/bin/pip install --quiet --requirement $<
	touch $@

# Debian's python3 may have pip without venv.
$(UV):
	(python3 -m venv .venv-uv && .venv-uv/bin/python -m pip install --quiet uv==$(UV_VERSION)) \
		|| python3 -m pip install --quiet --upgrade --target .venv-uv uv==$(UV_VERSION)

# Keeps the locked versions that still fit. LOCK_FLAGS=--upgrade takes the newest.
COMPILE = $(UV) pip compile --quiet --no-annotate --custom-compile-command 'make lock' $(LOCK_FLAGS) setup.py requirements/dev.in
lock: | $(UV)
	$(COMPILE) --universal --python-version 3.12 --output-file requirements/current.txt
	$(COMPILE) --extra reverb --python-platform x86_64-manylinux_2_28 --python-version 3.11 --output-file requirements/reverb.txt
	sed -n '/^CORE/,/^]/s/ *"\([^"]*\)>=\([^"]*\)".*/\1==\2/p' setup.py > requirements/lowest.in
	$(COMPILE) requirements/lowest.in --python-platform x86_64-manylinux_2_28 --python-version 3.11 --output-file requirements/lowest.txt

clean:
	rm -rf .venv-current .venv-lowest .venv-peer .venv-reverb .venv-uv .mypy_cache .pytest_cache .ruff_cache .hypothesis build *.egg-info
