PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test test-versions test-vm lint format bench chaos soak record-parity record-kubelet

demo: $(READY)
	$(BIN)/shim demo

# The slow files go first. They mostly wait for servers, so three workers suit even two cores.
test: $(READY)
	$(BIN)/pytest -rfEs -n 3 --dist loadfile --no-loadscope-reorder e2e tests

# The end-to-end tests on the oldest release that is supported, and on the newest that conda-forge has.
KUBE_VERSIONS ?= 1.30 1.34
test-versions: $(READY)
	for version in $(KUBE_VERSIONS); do \
	  KUBE_VERSION=$$version $(BIN)/pytest -rfEs -n 3 --dist loadfile --no-loadscope-reorder e2e || exit; \
	done

# The image and the chart on a real node, in a virtual machine. docs/operations.md says what it needs and shows.
test-vm: $(READY)
	$(BIN)/python -m e2e.vm

# The three below take from twenty minutes to an hour each. docs/performance.md says what they show.
bench: $(READY)
	$(BIN)/python -m e2e.bench.planning
	$(BIN)/python -m e2e.bench.growth
	$(BIN)/python -m e2e.bench.preemption
	$(BIN)/python -m e2e.bench.outsized
	$(BIN)/python -m e2e.bench.dry_run
	$(BIN)/python -m e2e.bench.commands
	$(BIN)/python -m e2e.bench.race
	$(BIN)/python -m e2e.bench.mixed
	$(BIN)/python -m e2e.bench.live
	$(BIN)/python -m e2e.bench.freed_room
	$(BIN)/python -m e2e.bench.two_schedulers
	$(BIN)/python -m e2e.bench.failover
	$(BIN)/python -m e2e.bench.packing
	$(BIN)/python -m e2e.bench.dashboard
	$(BIN)/python -m e2e.bench.isolation

# A seed mostly waits. More than two workers a core only add idle servers.
chaos: $(READY)
	CHAOS_SEEDS=100 $(BIN)/pytest -n 4 e2e/test_chaos.py

soak: $(READY)
	$(BIN)/python -m e2e.bench.soak

# These two renew the recorded verdicts. tests/cases/*/README.md says what they need.
CASES ?= $(filter-out tests/cases/parity/scores-%,$(wildcard tests/cases/parity/*.json.gz))
record-parity: $(READY)
	$(BIN)/python -m e2e.record.parity $(CASES)

RUNS ?= $(patsubst tests/cases/kubelet/%.json.gz,%,$(wildcard tests/cases/kubelet/*.json.gz))
GUEST ?= build/guest
record-kubelet: $(READY)
	for run in $(RUNS); do \
	  $(BIN)/python -m e2e.record.kubelet --kernel $(GUEST)/boot/vmlinuz-* --busybox $(GUEST)/bin/busybox $$run || exit; \
	done
	cp -R build/recordings/kubelet build/recordings/agent tests/cases

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
