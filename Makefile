# Every target first sets up .venv. `make PYTHON=python3.12 test` chooses the interpreter.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-targets test-scikit-learn test-gpu lint format benchmark benchmark-gpu

demo: .venv/package.installed
	$(BIN)/knearest evaluate examples/penguins.csv --target species

test: .venv/dev.installed
	$(BIN)/pytest $(ARGS)

# scikit-learn's own tests of its neighbour estimators, with ours swapped in.
test-scikit-learn: .venv/dev.installed
	$(BIN)/python tests/scikit_learn_suite.py

# The search's contract again, on every other instruction set. Each compiles anew, which takes minutes.
test-targets: .venv/dev.installed
	$(BIN)/pytest -m slow $(ARGS)

# Installs PyTorch, without which `make test` skips these. They run on CPU tensors, and on a GPU if there is one.
test-gpu: .venv/dev.installed .venv/torch.installed
	$(BIN)/pytest tests/gpu $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# For example: make benchmark ARGS="--suite awkward metrics"
benchmark: .venv/bench.installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

benchmark-gpu: .venv/torch.installed
	$(BIN)/python -m benchmarks.gpu $(ARGS)

# Dependency groups need a newer pip than most Pythons bring.
.venv/package.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev.installed .venv/bench.installed .venv/torch.installed: .venv/%.installed: .venv/package.installed
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
