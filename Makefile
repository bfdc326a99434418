PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CLASSIC := $(abspath $(VENV))/classic
SOURCES := setup.cfg model_zoo.yaml $(shell find mmdet_omdet configs tools -type f ! -name '*.pyc')

.PHONY: demo install test benchmark

demo: install
	$(BIN)/omdet demo $(if $(DATA),--data "$$DATA")

install: $(VENV)/.all

# With micromamba at hand, our ops are also compared with compiled mmcv; otherwise those tests skip.
test: $(VENV)/.dev $(if $(shell command -v micromamba),$(CLASSIC)/.installed)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMDET_CLASSIC_PYTHON=$$(ls $(CLASSIC)/bin/python 2>/dev/null) OMP_NUM_THREADS=1 \
		$(BIN)/python -m pytest -n 2 --dist loadfile

benchmark: $(VENV)/.dev
	$(BIN)/python benchmarks $(if $(DATA),"$$DATA")

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Not an editable install, which mim would not find.
$(VENV)/.all $(VENV)/.dev: $(VENV)/.%: $(SOURCES) | $(BIN)/python
	rm -rf build
	$(BIN)/pip install ".[$*]"
	@# opencv-python needs libGL, which servers often lack.
	@$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@

$(CLASSIC)/bin/python: | $(BIN)/python
	micromamba create -q -y -p $(CLASSIC) -c conda-forge "mmcv=2.1.0=cpu*" mmdet=3.3.0 torchvision pip

$(CLASSIC)/.installed: $(VENV)/.dev | $(CLASSIC)/bin/python
	$(CLASSIC)/bin/python -m pip install -q ".[hub-old-torch]"
	touch $@
