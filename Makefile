# Each target sets up .venv when it has to. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Django 6 needs Python 3.12 or later, so the long tests have a second environment for it.
DJANGO6 := Django==6.1.4
NEWER_PYTHONS ?= $(PYTHON) python3.14 python3.13 python3.12 .venv/python3.13/bin/python

.PHONY: run demo test test-long test-stripe test-vm simulation kills power-cuts soak mutants bench lint format clean

run: .venv/.run
	@exec $(BIN)/duebell serve --data data $(ARGS)

demo: .venv/.run
	@exec $(BIN)/duebell demo

# Between them these two run every test, and .ci/run runs both.
test: WHICH = not long
test-long: WHICH = long
test-long: .venv/django6/.ready
test test-long: .venv/.test
	@$(BIN)/python -m compileall -q daemon storage  # The tests start hundreds of processes.
	$(BIN)/pytest --numprocesses 3 -m '$(WHICH)' $(ARGS)

# A charge, a decline, a 3DS card and a refund in Stripe's test mode. Needs STRIPE_TEST_KEY in the environment.
test-stripe: .venv/.test
	$(BIN)/python -m tests.payments.stripe_test_mode

# The service under a real systemd. Needs root, debootstrap, qemu-system-x86 and e2fsprogs.
test-vm: .venv/.test
	$(BIN)/python -m tests.vm

# The long runs behind docs/guarantees.md. power-cuts needs what test-vm does.
simulation: .venv/.test
	$(BIN)/python -m tests.simulation $(ARGS)

kills soak: .venv/.test
	$(BIN)/python -m tests.faults.$@ $(ARGS)

mutants: .venv/.mutants
	$(BIN)/python -m tests.mutants $(ARGS)

power-cuts: .venv/.test
	$(BIN)/python -m tests.vm.power_cuts $(ARGS)

# Needs redis-server, beanstalkd and PostgreSQL. `make bench ARGS=--help` lists the parts.
bench: .venv/.bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf .venv dist .vm .mutants .hypothesis .*_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Duebell needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/django6/bin/pip: | $(BIN)/pip
	@for python in $(NEWER_PYTHONS); do \
		$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && $$python -m venv .venv/django6 && exit; \
	done; \
	command -v micromamba >/dev/null || { echo "Django 6 needs Python 3.12 or later: install micromamba, or set NEWER_PYTHONS"; exit 1; }; \
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/python3.13" --override-channels --channel conda-forge python=3.13 && \
	.venv/python3.13/bin/python -m venv .venv/django6

.venv/django6/.ready: pyproject.toml constraints.txt Makefile | .venv/django6/bin/pip
	sed 's/^Django==.*/$(DJANGO6)/' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --constraint $(@D)/constraints.txt --editable '.[django,postgres]'
	@touch $@

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@ .venv/.run
