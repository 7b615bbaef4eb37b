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

# make starter HEAD=SCAN, with the background that the head's model card names, and the real scans in ANEURYSM_TEST_DATA.
starter: starter-aaa_cacunet starter-uia_mtmu

export ANEURYSM_TEST_DATA ?= $(abspath ../shared/data)
# The aorta's labels and weights both start from the starter of release 0.1.0.
FIRST := runs/starter/first
$(FIRST)/model.pt:
	mkdir -p $(FIRST)
	git archive 508e962:bundles/aaa_cacunet/starter | tar -x -C $(FIRST)

runs/starter/real_%/.labelled: starters/aorta_labels.json | $(ENV) $(FIRST)/model.pt
	$(BIN)/python -m starters.aorta_labels $(FIRST) "$$ANEURYSM_TEST_DATA/real_ct/$*" $(@D)
	touch $@

starter-%: WORK = runs/starter/$(BUNDLE)
starter-%: CONFIGS = bundles/$(BUNDLE)/configs
simulate = $(BIN)/aneurysm-bundles simulate $(BUNDLE) $(WORK)/$(1)
grow = $(call simulate,data) --backgrounds runs/starter/real_train/images/$(1) --masks runs/starter/real_train/labels/$(1)
# Takes the stage, and any overlay before its own.
stage = $(BIN)/python -m monai.bundle run training --dataset_dir $(WORK)/data --cache_dir $(WORK)/cache --ckpt_dir $(WORK)/stage_$(1) \
	--config_file "['$(CONFIGS)/train.json',$(if $(2),'$(CONFIGS)/$(2).json'$(comma))'$(CONFIGS)/starter/stage_$(1).json']"
comma := ,

# Only kits0 and pseudophi show the iliac arteries, so they are drawn on more often.
starter-aaa_cacunet: BUNDLE = aaa_cacunet
starter-aaa_cacunet: runs/starter/real_train/.labelled
	$(call simulate,data) --cases 60 --seed 100
	$(call simulate,data) --cases 20 --seed 102 --protocol portal
	$(call simulate,data) --cases 15 --seed 104 --protocol irregular
	$(call simulate,data) --cases 8 --seed 106 --protocol plain
	$(call grow,) --cases 133 --seed 200
	$(call grow,) --cases 57 --seed 201
	$(call grow,kits0) --cases 36 --seed 202
	$(call grow,pseudophi) --cases 14 --seed 203
	$(call stage,1) --pretrained $(FIRST)
	$(call stage,2) --pretrained $(WORK)/stage_1
	cp $(WORK)/stage_2/model.pt $(WORK)/stage_2/recipe.json bundles/$(BUNDLE)/starter/

starter-uia_mtmu: BUNDLE = uia_mtmu
starter-uia_mtmu: $(ENV)
	$(call simulate,data) --cases 60 --seed 101 --backgrounds "$${HEAD:?}"
	$(call simulate,data) --cases 440 --seed 100
	$(call stage,1,small)
	$(call stage,2) --pretrained $(WORK)/stage_1
	cp $(WORK)/stage_2/model.pt $(WORK)/stage_2/recipe.json bundles/$(BUNDLE)/starter/

starter-scores: runs/starter/real_check/.labelled
	$(BIN)/python -m benchmarks.starter_scores
