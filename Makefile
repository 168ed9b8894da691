PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The benchmarks' photos: a folder that holds coco128/ and phone-photos/. See docs/benchmarks.md.
DATA ?= ../shared/data
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
CORE_TESTS ?= $(addprefix tests/,augment building cache cli formats geometry insight sources storage training verify)

.PHONY: demo test test-versions lint bench dataflow image template template-run

demo: $(VENV)/.torch
	$(BIN)/python examples/demo.py demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# The oldest release of each dependency on the oldest Python, and then the newest on the newest. uv finds or fetches the Pythons.
test-versions: $(BIN)/uv
	$(call test_on,oldest,$(OLDEST_PYTHON),lowest-direct)
	$(call test_on,newest,$(NEWEST_PYTHON),highest)

define test_on
	$(BIN)/uv venv -q --clear --python $2 $(VENV)/$1
	$(BIN)/uv pip install -q --python $(VENV)/$1 --resolution $3 --only-binary :all: \
		-r pyproject.toml --extra torch --extra formats --extra test
	$(BIN)/uv pip install -q --python $(VENV)/$1 --no-deps -e .
	$(VENV)/$1/bin/python -m pytest -q -n auto --dist worksteal $(CORE_TESTS)
endef

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q uv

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
