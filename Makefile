PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install train test test-fast lint

install: $(INSTALLED)

# Without bytecode, each process spends 15 seconds compiling its imports wherever Python may not write it.
# Any python3 can bootstrap uv, which then finds or downloads the version in .python-version. PYTHON overrides it.
$(INSTALLED): pyproject.toml constraints.txt .python-version
	python3 -m venv .bootstrap
	.bootstrap/bin/python -m pip install --quiet uv
	.bootstrap/bin/uv venv --quiet --clear --seed --python $(or $(PYTHON),$(PYTHON_VERSION)) .venv
	.bootstrap/bin/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt --editable '.[dev]'
	touch $@

# For example: make train ARGS="wi --data data/wi"
train: $(INSTALLED)
	$(BIN)/altrans train $(ARGS)

# In directory order, so that the slow cluster tests do not come last.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-fast:
	$(MAKE) test ARGS='-m "not slow" $(ARGS)'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
