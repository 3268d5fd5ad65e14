# The checks behind docs/reliability.md.

SERVERS ?= redis-7.0 redis-7.2 redis-7.4 redis-8.6 redis-8.8 valkey-9.1
OLD_SERVERS := redis-6.2 redis-7.0.4
FIRST_RELEASE := 21b5276
OLD_MODULE := $(TARGET_DIR)/old-module/$(FIRST_RELEASE)/$(LIBRARY)
CARGO_FUZZ := $(TARGET_DIR)/tools/bin/cargo-fuzz
FUZZ_TARGETS := arguments codec cursors policies row_events
FUZZ_SECONDS ?= 120
# With --workspace, these are the test programs that `make test` has already built.
TEST_RELEASE_MODULE := env GUARD_MODULE=$(MODULE) cargo test --locked --workspace
# All but what needs a fast server: millions of ids, crowds and rates.
VALGRIND_TESTS := reading:: writing:: invalidation:: locks:: waiting:: filters:: transactions:: \
	persistence:: replication:: tags:: explain:: read_options:: sync::

.PHONY: release-check test-matrix test-old-servers test-old-module soak fuzz valgrind

# One at a time even under -j, since each wants the whole machine.
release-check: ## Run every server, database and driver, the old module, the soak, the fuzzers and valgrind
	$(MAKE) -j1 --keep-going test-matrix test-old-servers test-old-module test-follow \
		test-python-all test-node-all lint-go-all soak fuzz valgrind

test-matrix: build ## Run the suites on six servers set up as in production (SERVERS and ROWS pick some)
	scripts/matrix.sh '$(SERVERS)' '$(ROWS)' $(TEST_RELEASE_MODULE)

test-old-servers: build ## Check that Redis 6.2 and 7.0.4 get a clear refusal
	@set -e; for name in $(OLD_SERVERS); do \
		server=$$(scripts/servers.sh $$name); \
		$$server --version; \
		REDIS_SERVER=$$server $(TEST_RELEASE_MODULE) --quiet --test damage -- --ignored old_server; \
	done

$(OLD_MODULE): | tools
	@scripts/need.sh git
	scripts/old-module.sh $(FIRST_RELEASE) $@

test-old-module: export GUARD_OLD_MODULE := $(OLD_MODULE)
test-old-module: build $(OLD_MODULE) java-tools ## Check that the first release follows this build and opens its files
	$(TEST_RELEASE_MODULE) --test faults --test client -- --include-ignored old_module
	GUARD_MODULE=$(MODULE) $(JAVA_CLIENT) test -Dtest='OldModule*'
	$(MAKE) test-python test-go test-node

soak: build ## Run ten minutes of load and faults, with 10,000 waiters (SEED=1)
	$(TEST_RELEASE_MODULE) --test faults -- --ignored --nocapture soak

$(CARGO_FUZZ): | tools
	cargo install --locked --root $(TARGET_DIR)/tools cargo-fuzz

fuzz: export PATH := $(dir $(CARGO_FUZZ)):$(PATH)
fuzz: $(CARGO_FUZZ) ## Fuzz the argument parser, the stored codec, sync cursors, policies and row events (FUZZ_SECONDS each)
	@scripts/need.sh c++ libclang
	@rustup toolchain list | grep -q '^nightly-[a-z]' || rustup toolchain install nightly --profile minimal
	@set -e; for target in $(FUZZ_TARGETS); do \
		mkdir -p fuzz/corpus/$$target; \
		cargo +nightly fuzz run --sanitizer none --release --debug-assertions $$target \
			fuzz/corpus/$$target fuzz/seeds/$$target -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=10 -use_value_profile=1 -print_final_stats=1; \
	done

valgrind: build ## Run the core of the server suite under valgrind
	@scripts/need.sh valgrind
	scripts/valgrind.sh $(TARGET_DIR)/valgrind $(TEST_RELEASE_MODULE) --test server -- $(VALGRIND_TESTS)
