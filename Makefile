# Every target sets up what it needs in .venv. Choose the interpreter with PYTHON=...
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

KERNEL_SOURCES := $(wildcard src/_kernels/*.pyx src/_kernels/*.pxd src/_kernels/simd/*)
KERNEL := $(VENV)/.kernel
# Extras come first, since installing one builds the kernel too.
TESTS := $(VENV)/.with-test $(KERNEL)
BENCH := $(VENV)/.with-bench $(KERNEL)
CHECKS := sanitize test-avx512 test-benchmarks test-compilers test-install test-neon test-no-avx2 test-oldest \
	test-free-threaded test-newest test-scipy-1.15 test-windows

.NOTPARALLEL:
.PHONY: test demo lint docs bench accuracy battery test-huge $(CHECKS)

test: $(TESTS)
	$(BIN)/python -m pytest --numprocesses=auto $(ARGS)

demo: $(KERNEL)
	$(BIN)/python benchmarks/demo.py

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxd,$(KERNEL_SOURCES))
	$(BIN)/mypy

# The manual goes to build/docs. The gallery runs an example again only if it has changed.
docs: $(VENV)/.with-docs $(KERNEL)
	$(BIN)/python -m sphinx --fail-on-warning --fresh-env --quiet docs build/docs

# The headline jobs. ARGS go to pytest, as in ARGS="--all" or ARGS="-k legvander".
bench: $(BENCH)
	$(BIN)/python -m pytest benchmarks $(ARGS)

# ARGS="--help" lists the suites and the options.
accuracy: $(VENV)/.with-accuracy $(KERNEL)
	$(BIN)/python benchmarks/accuracy.py $(ARGS)

battery: $(TESTS)
	$(BIN)/python benchmarks/battery.py $(ARGS)

# Needs about 10 GB of memory.
test-huge: $(TESTS)
	$(BIN)/python -m pytest -m huge $(ARGS)

# Each script says what it checks and which system packages it needs.
test-benchmarks: $(BENCH)
$(CHECKS): $(TESTS)
	.ci/$@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@ $(KERNEL)

$(KERNEL): pyproject.toml setup.py $(KERNEL_SOURCES) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@
