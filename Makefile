PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/.installed
LABEL_ENV := .venv-label/.installed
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

# Takes the bundle and the stage.
train_starter = $(BIN)/python -m monai.bundle run training --dataset_dir runs/starter/$(1)/data --ckpt_dir runs/starter/$(1)/$(2) \
	--config_file "['bundles/$(1)/configs/train.json','bundles/$(1)/configs/small.json','bundles/$(1)/configs/starter/$(2).json']"

# make starter ABDOMEN=SCAN HEAD=SCAN, with the two lesion-free backgrounds that the model cards name.
starter: $(ENV)
	$(BIN)/aneurysm-bundles simulate aaa_cacunet runs/starter/aaa_cacunet/data --cases 110 --seed 100
	$(BIN)/aneurysm-bundles simulate aaa_cacunet runs/starter/aaa_cacunet/data --cases 30 --seed 101 --backgrounds "$${ABDOMEN:?}"
	$(BIN)/aneurysm-bundles simulate uia_mtmu runs/starter/uia_mtmu/data --cases 180 --seed 100
	$(BIN)/aneurysm-bundles simulate uia_mtmu runs/starter/uia_mtmu/data --cases 40 --seed 101 --backgrounds "$${HEAD:?}"
	$(call train_starter,aaa_cacunet,stage_1)
	cp runs/starter/aaa_cacunet/stage_1/model.pt runs/starter/aaa_cacunet/stage_1/recipe.json bundles/aaa_cacunet/starter/
	$(call train_starter,uia_mtmu,stage_1)
	$(call train_starter,uia_mtmu,stage_2) --pretrained runs/starter/uia_mtmu/stage_1
	$(call train_starter,uia_mtmu,stage_3) --pretrained runs/starter/uia_mtmu/stage_2
	$(call train_starter,uia_mtmu,stage_4) --pretrained runs/starter/uia_mtmu/stage_3
	cp runs/starter/uia_mtmu/stage_4/model.pt runs/starter/uia_mtmu/stage_4/recipe.json bundles/uia_mtmu/starter/

starter-scores: $(ENV)
	$(BIN)/python -m benchmarks.starter_scores
