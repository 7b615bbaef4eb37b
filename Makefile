PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed
LABEL_ENV := .venv-label/.installed
PORT ?= 8000
APP ?= runs/label

.PHONY: install demo test lint test-label label bench experiments starter starter-scores
.PHONY: scans-aaa_cacunet scans-uia_mtmu starter-aaa_cacunet starter-uia_mtmu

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

# make starter ABDOMEN=SCAN HEAD=SCAN, with the two lesion-free backgrounds that the model cards name.
starter: starter-aaa_cacunet starter-uia_mtmu

simulate = $(BIN)/aneurysm-bundles simulate $(1) runs/starter/$(1)/data
train_stage = $(BIN)/python -m monai.bundle run training --dataset_dir runs/starter/$*/data --cache_dir runs/starter/$*/cache \
	--ckpt_dir runs/starter/$*/$(1) --config_file "['bundles/$*/configs/train.json',$(2)'bundles/$*/configs/starter/$(1).json']"
comma := ,

scans-aaa_cacunet: $(ENV)
	$(call simulate,aaa_cacunet) --cases 40 --seed 101 --backgrounds "$${ABDOMEN:?}"
	$(call simulate,aaa_cacunet) --cases 20 --seed 103 --backgrounds "$${ABDOMEN:?}" --protocol portal
	$(call simulate,aaa_cacunet) --cases 160 --seed 100
	$(call simulate,aaa_cacunet) --cases 30 --seed 102 --protocol portal

scans-uia_mtmu: $(ENV)
	$(call simulate,uia_mtmu) --cases 60 --seed 101 --backgrounds "$${HEAD:?}"
	$(call simulate,uia_mtmu) --cases 440 --seed 100

starter-aaa_cacunet starter-uia_mtmu: starter-%: scans-%
	$(call train_stage,stage_1,'bundles/$*/configs/small.json'$(comma))
	$(call train_stage,stage_2) --pretrained runs/starter/$*/stage_1
	cp runs/starter/$*/stage_2/model.pt runs/starter/$*/stage_2/recipe.json bundles/$*/starter/

starter-scores: $(ENV)
	$(BIN)/python -m benchmarks.starter_scores
