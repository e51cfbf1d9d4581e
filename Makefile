# Each target first fetches what it needs: see scripts/setup.sh.
HERD := target/release/herd

.PHONY: build demo test lint bench

build:
	@scripts/setup.sh
	cargo build --release --locked

demo: build
	$(HERD) demo $(if $(DATA),"$$DATA")

test:
	@scripts/setup.sh test
	cargo test --release --locked --workspace

lint:
	@scripts/setup.sh test
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	cargo clippy --release --locked --no-default-features --all-targets -- -D warnings
	shellcheck scripts/*.sh .ci/run
	scripts/python.sh ruff==0.17.8 -- ruff check
	scripts/python.sh ruff==0.17.8 -- ruff format --check
	scripts/python.sh mypy==2.5.0 -- mypy --strict --ignore-missing-imports bench

bench: build
	scripts/python.sh torch==$$(sed -n "s/^torch_version=//p" scripts/setup.sh) numpy -- bench $(if $(DATA),--data "$$DATA") $(OPTIONS)
