# Every target sets up what it needs in .venv. Only Python 3.11+ and make are needed, unless a target says otherwise.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-system lint bench

demo: $(READY)
	$(BIN)/fencing demo

$(READY):
	touch $@
