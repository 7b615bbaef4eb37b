PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed
LABEL_ENV := .venv-label/.installed
PORT ?= 8000
APP ?= runs/label

.PHONY: install demo test lint check-pins test-label label bench experiments starter starter-scores
.PHONY: starter-aaa_cacunet starter-uia_mtmu

install: $(ENV)

$(ENV): setup.cfg setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,dicom-seg,export,tracking]'
	touch $@

$(LABEL_ENV): setup.cfg setup.py requirements-label.txt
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

# It asks the package index, so it is not a part of `make test`.
check-pins: $(ENV)
	$(BIN)/python .ci/check_pins.py

test-label: $(ENV) $(LABEL_ENV)
	$(BIN)/pytest -m label tests/label

# make label STUDIES=DIR [MODELS="CKPT_DIR ..."] [PORT=8000]
label: $(LABEL_ENV)
	@test -n "$$STUDIES" || { echo "Name the folder of scans: make label STUDIES=DIR"; exit 2; }
	.venv-label/bin/aneurysm-bundles label "$$STUDIES" $(MODELS) --app "$(APP)" --port "$(PORT)"

bench: $(ENV)
	$(BIN)/python -m benchmarks.speed

experiments: $(ENV)
	$(BIN)/python -m benchmarks.accuracy.experiments

# These need the real scans in ANEURYSM_TEST_DATA. Training needs a GPU to end within hours, and continues if it was stopped.
starter: starter-aaa_cacunet starter-uia_mtmu

export ANEURYSM_TEST_DATA ?= $(abspath ../shared/data)
# Release 0.1.0's starter gives the first masks of the real aortas, and the first weights.
FIRST := runs/starter/first
$(FIRST)/model.pt:
	mkdir -p $(FIRST)
	git archive 508e962:bundles/aaa_cacunet/starter | tar -x -C $(FIRST)

runs/starter/real_%/.labelled: starters/aorta_labels.json | $(ENV) $(FIRST)/model.pt
	$(BIN)/python -m starters.aorta_labels $(FIRST) "$$ANEURYSM_TEST_DATA/real_ct/$*" $(@D)
	touch $@

starter-aaa_cacunet: runs/starter/real_train/.labelled
	$(BIN)/python -m starters aorta runs/starter/real_train runs/starter/aaa_cacunet --start_from $(FIRST)
	cp runs/starter/aaa_cacunet/model.pt runs/starter/aaa_cacunet/recipe.json bundles/aaa_cacunet/starter/

starter-uia_mtmu: $(ENV)
	$(BIN)/python -m starters head "$$ANEURYSM_TEST_DATA" runs/starter/uia_mtmu
	cp runs/starter/uia_mtmu/model.pt runs/starter/uia_mtmu/recipe.json bundles/uia_mtmu/starter/

starter-scores: runs/starter/real_check/.labelled
	$(BIN)/python -m benchmarks.accuracy.starter_scores
