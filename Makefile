# Every target sets up what it needs in .venv. Only Python 3.11+ and make are needed, unless a target says otherwise.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-system lint bench

demo: $(READY)
	$(BIN)/fencing demo

$(READY):
	touch $@

.PHONY: generate requirements image-test qemu-test

# Rewrites daemonset/ and docs/reference/ from the code.
generate: $(READY)
	$(BIN)/python -m fencing.install.generate daemonset
	$(BIN)/python -m tools.reference

# Pins the image's dependencies. Pins that still fit are kept: delete the two files to move to the newest versions.
PIN := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --universal pyproject.toml
requirements: $(READY)
	$(BIN)/pip install --quiet uv
	$(PIN) -o requirements.txt
	$(PIN) --extra aws --extra gce --extra azure -c requirements.txt -o requirements-cloud.txt

# These need root on Debian, and the packages in machine_tests/debian-packages.txt.
image-test qemu-test: %-test: $(READY)
	$(BIN)/pytest -s --timeout 3600 machine_tests/test_$*.py
