# Every target makes its own virtual environment, and rebuilds the package when a source changes.
PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin
# Each worker imports PyTorch, so many of them would cost more memory than they save time.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
export PATH := $(abspath $(BIN)):$(PATH)
NATIVE := $(shell find native tests examples benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.c')

.PHONY: demo classify digits test test-extended test-full lint docs format wheel bench gpu fuzz clean

demo: $(VENV)/with-demo
	$(BIN)/python examples/filter_photo.py demo.png

classify: $(VENV)/with-classify
	$(BIN)/python examples/classify_photo.py

digits: $(VENV)/with-digits
	$(BIN)/python examples/train_digits.py

test: $(VENV)/with-test
	$(PYTEST)

# These two need the system packages that .ci/packages installs, the second with --full.
test-extended: $(VENV)/with-test
	$(PYTEST) -m '(extended or toolchains) and not slow and not cuda'

test-full: $(VENV)/with-test $(VENV)/group-zig
	$(PYTEST) -m 'not cuda'

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 src/convolt/io
	$(BIN)/mypy --platform darwin src/convolt/io
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

docs: $(VENV)/group-docs
	$(BIN)/mkdocs build --strict

format: $(VENV)/with-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

# For this machine's C library, and newer ones. From Python 3.12 on it has the stable ABI.
wheel: $(VENV)/group-wheel
	rm -rf $(VENV)/unrepaired
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation \
		--config-settings=build-dir=$(VENV)/build-wheel --wheel-dir $(VENV)/unrepaired .
	$(BIN)/auditwheel repair --wheel-dir $(DIST) $(VENV)/unrepaired/*.whl

bench: $(VENV)/with-bench
	$(BIN)/python benchmarks/compare.py
	$(BIN)/python benchmarks/networks.py
	$(BIN)/python benchmarks/precision.py
	$(BIN)/python benchmarks/filters.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/growth.py

gpu: $(VENV)/with-gpu
	TRITON_INTERPRET=0 $(BIN)/pytest -m 'not slow' tests/backends/cuda
	$(BIN)/python benchmarks/gpu.py

# Ten minutes for each parser and for the C interface. `make -j fuzz` runs them side by side.
FUZZ_SECONDS ?= 600
fuzz: $(addprefix fuzz-,onnx frozen meta table paddle pickle cfg weights data labels names kernel checkpoint c)

fuzz-c: $(VENV)/build-tools
	CXX=clang++ cmake -S . -B build/fuzz/c -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 \
		-fsanitize=fuzzer-no-link,address,signed-integer-overflow -fno-sanitize-recover=all"
	cmake --build build/fuzz/c --target fuzzer
	cd build/fuzz/c && ./fuzzer -timeout=10 -max_total_time=$(FUZZ_SECONDS)

fuzz-%: $(VENV)/with-fuzz
	rm -f build/fuzz/$*/finding-*
	$(BIN)/python -m tests.fuzz_parsers $* build/fuzz/$* -max_total_time=$(FUZZ_SECONDS)
	! ls build/fuzz/$*/finding-* 2>/dev/null

clean:
	rm -rf $(VENV) build dist demo.png

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The build tools stay in the environment, so that a rebuild compiles only what changed.
$(VENV)/build-tools: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --group build
	touch $@

$(VENV)/package: $(VENV)/build-tools CMakeLists.txt $(shell find native cmake -type f)
	@echo "Compiling convolt, which takes two or three minutes the first time."
	$(BIN)/pip install --quiet --no-build-isolation \
		--config-settings=build-dir=$(VENV)/build --editable .
	touch $@

$(VENV)/group-%: $(VENV)/build-tools
	$(BIN)/pip install --quiet --group $*
	touch $@

$(VENV)/with-%: $(VENV)/package $(VENV)/group-%
	touch $@

.SECONDARY:
