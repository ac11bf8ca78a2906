PYTHON ?= python3
BIN := .venv/bin
# Such as https://download.pytorch.org/whl/cpu, whose torch comes without 5 GB of GPU libraries.
TORCH_INDEX ?=
LABEL_STUDIO ?= .label-studio
# It pins a numpy that has no wheels for a later Python.
LABEL_STUDIO_PYTHON ?= python3.13

.PHONY: demo test test-label-studio test-llm lint broker

demo: .venv/.runtime
	$(BIN)/labelsieve demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

test-label-studio: .venv/.dev $(LABEL_STUDIO)/bin/label-studio
	TEST_LABEL_STUDIO=$(LABEL_STUDIO)/bin/label-studio $(BIN)/pytest tests/service/labelling/test_bridge.py

test-llm: .venv/.dev
	$(BIN)/pip install --quiet 'transformers[serving]'
	TEST_LLM_MODEL=HuggingFaceTB/SmolLM2-135M-Instruct $(BIN)/pytest tests/service/labelling/test_llm.py -k real_model

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

broker:
	$(PYTHON) tools/broker/broker.py

$(LABEL_STUDIO)/bin/label-studio:
	$(LABEL_STUDIO_PYTHON) -m venv $(LABEL_STUDIO)
	$(LABEL_STUDIO)/bin/pip install --quiet label-studio==1.23.2

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/pip install --quiet --index-url $(TORCH_INDEX) torch)

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.runtime
