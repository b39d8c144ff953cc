# Each target makes a virtual environment of its own under .venv/, with the extras that it needs.
PYTHON ?= python3
SCHEDULES ?= 5000
SWEEPS = tests/tracing/test_every_function.py tests/tracing/test_routines.py \
	tests/gradients/test_definitions.py tests/gradients/test_numpy.py tests/gradients/test_loops.py

.PHONY: test-dask test-avx512 test-neon test-install demo minilm generate classify test test-all test-long lint bench bench-functions sweep fuzz fuzz-sanitized fuzz-writes fuzz-state fuzz-control fuzz-stencils fuzz-gradients fuzz-networks test-onnx test-sweeps
.PRECIOUS: .venv/%/ready

demo: .venv/demo/ready  ## make demo PICTURE=photo.jpg
	.venv/demo/bin/python examples/corners.py $(if $(value PICTURE),-- "$$CORNERS_PICTURE")
demo: export CORNERS_PICTURE := $(value PICTURE)
unexport PICTURE

minilm: .venv/minilm/ready
	.venv/minilm/bin/python examples/minilm.py

generate: .venv/models/ready  ## text from distilgpt2
	.venv/models/bin/python examples/generate.py

classify: .venv/models/ready  ## ResNet-18 as C, on a photograph
	.venv/models/bin/python examples/classify.py

test: .venv/test/ready  ## the quick suite, which needs only gcc and light packages
	.venv/test/bin/python -m pytest -q -n auto -m "not long"

test-long: .venv/test-all/ready  ## the rest: slow cases, torch, MKL, Dask, zig, clang and qemu
	.venv/test-all/bin/python -m pytest -q -n auto -m long $(SWEEPS:%=--ignore=%)

test-sweeps: .venv/test/ready  ## each function and each gradient; `test` has a sample
	.venv/test/bin/python -m pytest -q -n auto -m long $(SWEEPS)

test-all: test test-long

test-avx512: .venv/test/ready  ## under Bochs
	.venv/test/bin/python -m pytest -q -n auto tests/slow/avx512.py

test-neon: .venv/test-all/ready  ## under qemu; ARM_CC=clang for the other compiler
	.venv/test-all/bin/python -m pytest -q -n auto -p tests.codegen.emulating -k neon

test-dask: .venv/test-all/ready  ## more than the workers can hold, a killed worker, and random chunks
	.venv/test-all/bin/python -m pytest -q -s tests/slow/clusters.py
	.venv/test-all/bin/python -m tests.fuzz.chunks 0 300

test-onnx: .venv/test/ready  ## all of ONNX's own node tests
	.venv/test/bin/python -m tests.onnx.conformance

fuzz-networks: .venv/test-all/ready
	.venv/test-all/bin/python -m tests.onnx.networks 0 300

test-install: .venv/test/ready  ## from a wheel and from the last commit, into clean environments
	.venv/test/bin/python -m pytest -q tests/slow/installs.py

lint: .venv/lint/ready
	.venv/lint/bin/ruff check .
	.venv/lint/bin/ruff format --check .
	.venv/lint/bin/mypy -p cinnlite
	.venv/lint/bin/lint-imports

bench: .venv/bench/ready
	.venv/bench/bin/python -m benchmarks
	.venv/bench/bin/python -m benchmarks.time_programs
	.venv/bench/bin/python -m benchmarks.time_scalar
	.venv/bench/bin/python -m benchmarks.time_tiles
	.venv/bench/bin/python -m benchmarks.time_library
	.venv/bench/bin/python -m benchmarks.time_gradients --compile
	.venv/bench/bin/python -m benchmarks.time_models

bench-functions: .venv/bench/ready  ## each supported NumPy function alone, beside NumPy
	.venv/bench/bin/python -m benchmarks.functions

sweep: .venv/test/ready  ## every float32 through each maths function
	.venv/test/bin/python -m tests.maths.sweep

fuzz: .venv/test/ready
	.venv/test/bin/python -m tests.fuzz.run 0 $(SCHEDULES)

fuzz-writes: .venv/test/ready
	.venv/test/bin/python -m tests.tracing.writing 0 2000

fuzz-stencils: .venv/test/ready
	.venv/test/bin/python -m tests.tracing.stencils 0 2000

fuzz-control: .venv/test/ready
	.venv/test/bin/python -m tests.tracing.branching 0 5000

fuzz-gradients: .venv/test/ready
	.venv/test/bin/python -m tests.gradients.programs 0 2000

fuzz-state: .venv/test/ready
	.venv/test/bin/python -m tests.tracing.stateful 0 2000

SANITIZED = CC="gcc -O0 -fsanitize=address,undefined -fno-sanitize-recover=all" \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=4 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)"

fuzz-sanitized: .venv/test/ready
	$(SANITIZED) .venv/test/bin/python -m tests.fuzz.run 0 $(SCHEDULES)
	$(SANITIZED) .venv/test/bin/python -m tests.tracing.branching 0 5000
	$(SANITIZED) .venv/test/bin/python -m tests.tracing.stencils 0 500

.venv/%/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
