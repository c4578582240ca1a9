# Every target sets up what it needs in .venv. Only Python 3.11+ and make are needed, unless a target says otherwise.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

PYTEST := $(BIN)/pytest -n 4 --dist worksteal

.PHONY: demo test test-system lint

# The demo needs the product alone, so it does not wait for the test tools.
demo: .venv/.product
	$(BIN)/fencing demo

test: $(READY)
	$(PYTEST) -m "not system"

# These need root on Debian, and the packages in .ci/debian-packages.txt.
test-system: $(READY)
	$(PYTEST) -m system

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Debian's Python lacks ensurepip unless python3-venv is installed.
.venv/.product: pyproject.toml requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv || { echo "Install python3-venv, and try again."; exit 1; }
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

$(READY): .venv/.product requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.PHONY: simulate mutants

# Fresh seeds on every core. It prints them, and SEEDS=FIRST:END replays a range.
MINUTES ?= 10
simulate: .venv/.product
	$(BIN)/python -m simulation $(if $(SEEDS),--seeds $(SEEDS),--minutes $(MINUTES))

mutants: .venv/.product
	$(BIN)/python -m simulation.mutants

.PHONY: bench soak

# All of it needs root on Debian, and the packages in benchmarks/debian-packages.txt; a benchmark that lacks them says
# so, and the rest go on. ARGS picks some, as in ARGS="request --quick". ARGS=--help lists them.
bench: .venv/.product
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.product
	$(BIN)/python -m benchmarks soak $(ARGS)

.PHONY: generate picture requirements image-test qemu-test

# Rewrites daemonset/ and docs/reference/ from the code.
generate: $(READY)
	$(BIN)/python -m fencing.install.generate daemonset
	$(BIN)/python -m tools.reference

picture: .venv/.product
	$(BIN)/python -m tools.picture

# Pins every dependency. Pins that still fit are kept: delete the requirements*.txt files to move to the newest versions.
PIN := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --universal pyproject.toml
requirements: $(READY)
	$(BIN)/pip install --quiet uv
	$(PIN) -o requirements.txt
	$(PIN) --extra aws --extra gce --extra azure -c requirements.txt -o requirements-cloud.txt
	$(PIN) requirements-dev.in --all-extras -c requirements-cloud.txt -o requirements-dev.txt

# These need root on Debian, and the packages in machine_tests/debian-packages.txt.
image-test qemu-test: %-test: $(READY)
	$(BIN)/pytest -s --timeout 3600 machine_tests/test_$*.py
