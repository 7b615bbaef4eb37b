PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed
LABEL_ENV := .venv-label/.installed
PORT ?= 8000
APP ?= runs/label

.PHONY: install demo test lint released test-label label bench experiments starter starter-scores
.PHONY: starter-aaa_cacunet starter-uia_mtmu

install: $(ENV)

$(ENV): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,dicom-seg,export,tracking]'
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

# After a change to a shipped train.json, so that it does not count as a user's edit.
released: $(ENV)
	$(BIN)/python -m custom_components.runtime.layers bundles/*/configs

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

starter-%: WORK = runs/starter/$(BUNDLE)
starter-%: CONFIGS = bundles/$(BUNDLE)/configs
simulate = $(BIN)/aneurysm-bundles simulate $(BUNDLE) $(WORK)/$(1)
# Takes the stage and its data. The first starts from the small recipe, and the others need --pretrained.
stage = $(BIN)/python -m monai.bundle run training --dataset_dir $(WORK)/$(2) --cache_dir $(WORK)/cache --ckpt_dir $(WORK)/stage_$(1) \
	--config_file "['$(CONFIGS)/train.json',$(if $(filter 1,$(1)),'$(CONFIGS)/small.json'$(comma))'$(CONFIGS)/starter/stage_$(1).json']"
comma := ,

starter-aaa_cacunet: BUNDLE = aaa_cacunet
starter-aaa_cacunet: $(ENV)
	$(call simulate,data) --cases 40 --seed 101 --backgrounds "$${ABDOMEN:?}"
	$(call simulate,data) --cases 20 --seed 103 --backgrounds "$$ABDOMEN" --protocol portal
	$(call simulate,data) --cases 160 --seed 100
	$(call simulate,data) --cases 30 --seed 102 --protocol portal
	$(call stage,1,data)
	$(call stage,2,data) --pretrained $(WORK)/stage_1
	$(call simulate,irregular) --cases 20 --seed 101 --backgrounds "$$ABDOMEN"
	$(call simulate,irregular) --cases 10 --seed 103 --backgrounds "$$ABDOMEN" --protocol portal
	$(call simulate,irregular) --cases 8 --seed 105 --backgrounds "$$ABDOMEN" --protocol irregular
	$(call simulate,irregular) --cases 30 --seed 102 --protocol portal
	$(call simulate,irregular) --cases 36 --seed 104 --protocol irregular
	$(call stage,3,irregular) --pretrained $(WORK)/stage_2
	$(call stage,4,irregular) --pretrained $(WORK)/stage_3
	cp $(WORK)/stage_4/model.pt $(WORK)/stage_4/recipe.json bundles/$(BUNDLE)/starter/

starter-uia_mtmu: BUNDLE = uia_mtmu
starter-uia_mtmu: $(ENV)
	$(call simulate,data) --cases 60 --seed 101 --backgrounds "$${HEAD:?}"
	$(call simulate,data) --cases 440 --seed 100
	$(call stage,1,data)
	$(call stage,2,data) --pretrained $(WORK)/stage_1
	cp $(WORK)/stage_2/model.pt $(WORK)/stage_2/recipe.json bundles/$(BUNDLE)/starter/

starter-scores: $(ENV)
	$(BIN)/python -m benchmarks.starter_scores
