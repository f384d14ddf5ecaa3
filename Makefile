PYTHON ?= python3
UV := .tools/uv
SYNC := $(UV) sync --frozen --inexact --quiet --python $(PYTHON)

.PHONY: run test test-slow test-scaled test-fleet lint bench dev

run: $(UV)
	@test -d .venv || echo "Installing Crabfleet into .venv, which downloads about 250 MB"
	@$(SYNC) --no-dev
	@exec .venv/bin/crabfleet up $(ARGS)

test test-scaled: MARKS := not slow and not fleet
test-slow: MARKS := slow
test-fleet: MARKS := fleet
test-scaled: ON_STACK := .venv/bin/python -m tests.support.stack
test test-slow test-scaled test-fleet: dev
	@scripts/install_test_tools.sh
	@scripts/install_desktop_test_tools.sh
	@scripts/install_stack.sh
	$(ON_STACK) .venv/bin/pytest --numprocesses 3 --dist loadfile -m "$(MARKS)" $(ARGS)

lint: dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: dev
	@scripts/install_test_tools.sh
	.venv/bin/python -m benchmarks $(ARGS)

dev: $(UV)
	@$(SYNC)

$(UV): uv.lock
	@$(PYTHON) scripts/fetch_uv.py $@
