PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
GUARD := out/cartpole

.PHONY: demo test setup

# The design comes first, since the guard takes minutes to build. That is done only once.
demo: $(READY)
	$(BIN)/youla demo
	$(MAKE) --no-print-directory $(GUARD)/supervisor.json
	$(BIN)/youla attack run cartpole --guard $(GUARD) --attack takeover --size 10 --animate

$(GUARD)/supervisor.json: $(READY)
	$(BIN)/youla guard build cartpole -o $(GUARD)

# One worker a core, so each keeps to one thread.
test: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	touch $@
