# Further targets are in scripts/make/, one file to a part of the project.

TARGET_DIR := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
LIBRARY := libredis_guard.$(if $(filter Darwin,$(shell uname)),dylib,so)
MODULE := $(TARGET_DIR)/release/$(LIBRARY)
OLD_MODULE := $(TARGET_DIR)/old_module.so
REDIS_SERVER_OR_DEFAULT := $(or $(REDIS_SERVER),redis-server)
PORT ?= 6379

.DEFAULT_GOAL := help
.PHONY: help tools build run demo test lint bench bench-instructions

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

tools:
	@scripts/need.sh cc libclang redis-server

# The tests that a client refuses an old module load this stand-in.
export GUARD_OLD_MODULE ?= $(OLD_MODULE)

$(OLD_MODULE): tests/support/old_module.c | tools
	@mkdir -p $(@D)
	@cc -Wall -Wextra -Werror -shared -fPIC $< -o $@

build: tools $(OLD_MODULE) ## Build the module into target/release
	cargo build --locked --release --package redis-guard

run: build ## Run a server with the module, for redis-cli (PORT=6379)
	$(REDIS_SERVER_OR_DEFAULT) --port $(PORT) --bind 127.0.0.1 --save '' --dir $(TARGET_DIR) \
		--dbfilename run.rdb --loadmodule $(MODULE)

demo: build ## Show the three failures with and without the guard
	GUARD_MODULE=$(MODULE) cargo run --locked --quiet --package demo

# Cargo builds this library with the tests. Naming it spares them a second build.
test: export GUARD_MODULE ?= $(TARGET_DIR)/debug/deps/$(LIBRARY)
test: tools $(OLD_MODULE) ## Run the Rust tests against real servers (REDIS_SERVER picks the binary)
	@scripts/need.sh postgres
	cargo test --locked --workspace

lint: ## Run rustfmt, clippy and shellcheck
	@scripts/need.sh cc libclang shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	shellcheck scripts/*.sh .ci/run

bench: build ## Measure command costs (ROWS picks some; PEER_BLOOM adds RedisBloom)
	cargo build --locked --release --package test-module
	GUARD_MODULE=$(MODULE) cargo run --locked --release --quiet --package bench -- $(ROWS)

bench-instructions: ## Count those commands' instructions, by callgrind
	@scripts/need.sh valgrind
	CALLGRIND_SERVER=$(REDIS_SERVER_OR_DEFAULT) $(MAKE) bench ROWS=instructions \
		REDIS_SERVER=$(CURDIR)/scripts/callgrind.sh

include $(wildcard scripts/make/*.mk)
