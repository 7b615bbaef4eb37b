PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed
LABEL_ENV := .venv-label/.installed
BUNDLES := uia_mtmu aaa_cacunet
PORT ?= 8000
APP ?= runs/label

.PHONY: install demo test lint test-label label bench experiments starter starter-scores

install: $(ENV)

$(ENV): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,dicom-seg,export]'
	touch $@

$(LABEL_ENV): setup.cfg requirements-label.txt
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/pip install --quiet --no-compile -r requirements-label.txt -e .
	.venv-label/bin/pip install --quiet --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@

demo: $(ENV)
	$(BIN)/aneurysm-bundles demo runs/demo

lint: $(ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-label: $(ENV) $(LABEL_ENV)
	$(BIN)/pytest -m label tests/label

# make label STUDIES=DIR [MODELS="CKPT_DIR ..."] [PORT=8000]
label: $(LABEL_ENV)
	@test -n "$$STUDIES" || { echo "Name the folder of scans: make label STUDIES=DIR"; exit 2; }
	.venv-label/bin/aneurysm-bundles label "$$STUDIES" $(MODELS) --app "$(APP)" --port "$(PORT)"

bench: $(ENV)
	$(BIN)/python -m benchmarks

experiments: $(ENV)
	$(BIN)/python -m benchmarks.experiments
