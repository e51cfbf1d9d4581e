# Each target first fetches what it needs: see scripts/setup.sh.
HERD := target/release/herd
PREFIX ?= $(HOME)/.local
# FLAVOUR is lite or gpu (no LibTorch), or cpu or cuda. By default it is cuda on a machine with a GPU, and else cpu.
export FLAVOUR PREFIX
BUILD = cargo build --release --locked $(if $(filter lite gpu,$(FLAVOUR)),--no-default-features)
DASHBOARDS := k8s/components/monitoring/dashboards
GRAFANA_SDK := scripts/python.sh 'grafana-foundation-sdk==1769699379!11.6.0' --
PEERS = torch==$(shell sed -n 's/^torch_version=//p' scripts/setup.sh) transformers==5.27.1 llama-cpp-python==0.3.38 gguf==0.19.0 \
	onnx==1.24.0 onnxruntime==1.32.0 chess==2.1.1
# PyPI's PyTorch needs 3 GB of CUDA's libraries, and conda-forge's does not.
TORCH_PYTHON = "$$(PATH=$$(scripts/conda.sh pytorch-cpu) && command -v python3)"
# More than the cores, because many tests wait for a timeout or for the one browser.
TEST_THREADS ?= $(or $(RUST_TEST_THREADS),$(shell expr $$(nproc) + 2))
# The oldest, one that writes round numbers with an exponent, the newest, and the fork.
REDIS_SERVERS := redis-server=6.2.6 redis-server=7.2.4 redis-server=8.8.0 valkey-server=9.1.0
REDIS_TESTS := redis:: recovery:: storage::a_full_redis cluster::a_match_outlives rollouts::

.PHONY: build wasm wheel example-test bench-python demo test gpu-sim gpu-check lint bench scale fuzz chaos wxf-check install dist dashboards services-test k8s-lint k8s-test

# The browser's module is left out where it cannot be built.
build:
	@scripts/setup.sh
	@scripts/wasm.sh || rm -f web/site/herd.wasm
	$(BUILD)

wasm:
	scripts/wasm.sh

wheel: wasm
	@scripts/setup.sh
	scripts/wheel.sh

demo:
	@scripts/setup.sh
	$(BUILD)
	$(HERD) demo $(if $(DATA),"$$DATA")

test: wasm
	@scripts/setup.sh test
	RUST_TEST_THREADS=$(TEST_THREADS) cargo test --release --locked --workspace
	scripts/wheel.sh
	scripts/with-wheel.sh python3 pytest python/tests

example-test: wheel
	scripts/with-wheel.sh $(TORCH_PYTHON) pytest python/tests/test_example.py

gpu-sim: target/gpu-sim/libcuda.so.1

target/gpu-sim/libcuda.so.1: gpu-sim/build.sh $(wildcard gpu-sim/cpp/*)
	gpu-sim/build.sh target/gpu-sim

lint:
	@scripts/setup.sh test
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	cargo clippy --release --locked --no-default-features --all-targets -- -D warnings
	shellcheck scripts/*.sh scripts/k8s/*.sh gpu-sim/*.sh bench/gpu_check/run .ci/run
	scripts/python.sh ruff==0.17.8 -- ruff check
	scripts/python.sh ruff==0.17.8 -- ruff format --check
	scripts/python.sh mypy==2.5.0 numpy==2.4.6 pytest==9.2.0 -- mypy --strict --ignore-missing-imports \
		bench scripts python/herd python/tests
	mkdir -p target/dashboards
	$(GRAFANA_SDK) scripts.dashboards target/dashboards
	diff -r $(DASHBOARDS) target/dashboards

bench: wasm build gpu-sim
	cargo build --release --locked --package herd --package herd-worker --example bare_loop
	scripts/python.sh $(PEERS) -- bench $(if $(DATA),--data "$$DATA") $(OPTIONS)

bench-python: wheel
	scripts/with-wheel.sh $(TORCH_PYTHON) bench.python $(OPTIONS)

gpu-check:
	@scripts/setup.sh
	scripts/gpu-check.sh target/gpu-check.tar.zst

scale: build
	cargo test --release --locked --workspace --test herd scale -- --ignored --nocapture --test-threads 1

fuzz:
	scripts/fuzz.sh $(or $(FUZZ_SECONDS),60) $(SAMPLES)

chaos: build
	cargo test --release --locked --workspace --test herd chaos -- --ignored --nocapture

wxf-check:
	cargo run --release --locked --package herd-arena --example cycles -- 20000 $(or $(SEED),1) > target/cycles.tsv
	scripts/python.sh pyffish==0.0.90 -- scripts.wxf_check target/cycles.tsv libs/rules/tests/vectors/wxf-differences.tsv

install: build
	scripts/install.sh $(HERD) "$$PREFIX"

dist: wasm build
	$(BUILD) --message-format=json >target/built.json
	scripts/dist.sh $(HERD) target/dist <target/built.json

dashboards:
	$(GRAFANA_SDK) scripts.dashboards $(DASHBOARDS)

# These three take programs from conda-forge, and need micromamba.
services-test:
	@scripts/setup.sh
	PATH=$$(scripts/conda.sh minio-server prometheus) && \
		cargo test --release --locked --workspace --test herd -- --include-ignored s3:: monitoring:: recovery::a_full_home \
			storage::a_full_disk
	for server in $(REDIS_SERVERS); do \
		path=$$(scripts/conda.sh $$server) && \
		PATH=$$path cargo test --release --locked --workspace --test orchestrator && \
		PATH=$$path cargo test --release --locked --workspace --test herd -- $(REDIS_TESTS) || exit; \
	done

k8s-lint:
	scripts/k8s/lint.sh

k8s-test:
	$(MAKE) build FLAVOUR=cpu
	scripts/k8s/test.sh $(HERD)
