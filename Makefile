PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# The benchmarks' photos: a folder that holds coco128/ and phone-photos/. See docs/benchmarks.md.
DATA ?= ../shared/data

.PHONY: demo test lint bench dataflow image template template-run

demo: $(VENV)/.torch
	$(BIN)/python examples/demo.py demo

# The tests start Python hundreds of times, so it must keep its bytecode.
test: $(VENV)/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks --data $(DATA) $(ONLY)

# On Google Cloud. docs/clusters.md explains the variables.
need = $(or $($1),$(error Set $1, as in: make $@ $1=...))

dataflow: $(VENV)/.gcp
	$(BIN)/yoloprep build $(call need,SOURCE) -o $(call need,CACHE) --runner DataflowRunner \
		--project=$(call need,PROJECT) --region=$(call need,REGION) --temp_location=$(call need,TEMP_LOCATION) $(OPTIONS)

image:
	docker build -f pipelines/Dockerfile -t $(call need,IMAGE) .
	docker push $(IMAGE)

template: image
	gcloud dataflow flex-template build $(call need,TEMPLATE) --image $(IMAGE) --sdk-language PYTHON \
		--metadata-file pipelines/metadata.json

template-run:
	gcloud dataflow flex-template run yoloprep-$$(date +%Y%m%d-%H%M%S) --template-file-gcs-location $(call need,TEMPLATE) \
		--project $(call need,PROJECT) --region $(call need,REGION) --temp-location $(call need,TEMP_LOCATION) \
		--parameters source=$(call need,SOURCE),output=$(call need,CACHE),sdk_container_image=$(call need,IMAGE)

$(VENV)/.gcp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[gcp]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.torch: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[torch]"
	touch $@

# Ultralytics brings the desktop OpenCV, which shares its files with the headless one and needs libGL.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[torch,formats,gcp,dask,test,dev]"
	$(BIN)/python -m pip install -q --force-reinstall --no-deps opencv-python-headless
	touch $@ $(VENV)/.torch
