# The checks behind tests/README.md.

SERVERS ?= redis-7.0 redis-7.2 redis-7.4 redis-8.6 redis-8.8 valkey-9.1
OLD_SERVERS := redis-6.2 redis-7.0.4
LAST_RELEASE := 2fc0f9f
LAST_MODULE := $(TARGET_DIR)/releases/$(LAST_RELEASE)/$(LIBRARY)
CARGO_FUZZ := $(TARGET_DIR)/tools/bin/cargo-fuzz
FUZZ_TARGETS := arguments codec cursors policies row_events
FUZZ_SECONDS ?= 120
# With --workspace, these are the test programs that `make test` has already built.
TEST_RELEASE_MODULE := env GUARD_MODULE=$(MODULE) cargo test --locked --workspace
# All but what needs a fast server: millions of ids, crowds and rates.
VALGRIND_TESTS := reading:: writing:: invalidation:: locks:: waiting:: filters:: transactions:: \
	persistence:: replication:: tags:: explain:: read_options:: sync::

.PHONY: release-check test-matrix test-old-servers test-upgrade soak fuzz valgrind

# One at a time even under -j, since each wants the whole machine.
release-check: ## Run every server, database and driver, the whole, the upgrade, the soak, the fuzzers and valgrind
	$(MAKE) -j1 --keep-going test-matrix test-old-servers test-upgrade test-follow \
		test-bank test-java-releases test-python-all test-node-all test-go-all lint-go-all \
		test-whole test-whole-planted \
		test-install test-images test-manifests test-arm64 soak fuzz valgrind

test-matrix: build ## Run the suites on six servers set up as in production (SERVERS and ROWS pick some)
	scripts/matrix.sh '$(SERVERS)' '$(ROWS)' $(TEST_RELEASE_MODULE)

test-old-servers: build ## Check that Redis 6.2 and 7.0.4 get a clear refusal
	@set -e; for name in $(OLD_SERVERS); do \
		server=$$(scripts/servers.sh $$name); \
		$$server --version; \
		REDIS_SERVER=$$server $(TEST_RELEASE_MODULE) --quiet --test damage -- --ignored old_server; \
	done

$(LAST_MODULE): | tools
	@scripts/need.sh git
	scripts/build-release.sh $(LAST_RELEASE) $@

test-upgrade: export GUARD_LAST_RELEASE := $(LAST_MODULE)
test-upgrade: export GUARD_LAST_CLI := $(dir $(LAST_MODULE))redis-guard
test-upgrade: build $(LAST_MODULE) ## Check that this build follows the last release, and takes over
	$(TEST_RELEASE_MODULE) --test faults -- --ignored upgrade::
	scripts/databases.sh 'postgresql mariadb' $(TEST_RELEASE_MODULE) --test follow -- --ignored last_release

soak: build ## Run ten minutes of load and faults, with 10,000 waiters (SEED=1)
	$(TEST_RELEASE_MODULE) --test faults -- --ignored --nocapture soak

$(CARGO_FUZZ): | tools
	cargo install --locked --root $(TARGET_DIR)/tools cargo-fuzz

fuzz: export PATH := $(dir $(CARGO_FUZZ)):$(PATH)
fuzz: $(CARGO_FUZZ) ## Fuzz the argument parser, the stored codec, sync cursors, policies and row events (FUZZ_SECONDS each)
	@scripts/need.sh c++ libclang
	@rustup toolchain list | grep -q '^nightly-[a-z]' || rustup toolchain install nightly --profile minimal
	@set -e; for target in $(FUZZ_TARGETS); do \
		mkdir -p tests/fuzz/corpus/$$target; \
		cargo +nightly fuzz run --fuzz-dir tests/fuzz --sanitizer none --release --debug-assertions $$target \
			tests/fuzz/corpus/$$target tests/fuzz/seeds/$$target -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=10 -use_value_profile=1 -print_final_stats=1; \
	done

valgrind: build ## Run the core of the server suite under valgrind
	@scripts/need.sh valgrind
	scripts/valgrind.sh $(TARGET_DIR)/valgrind $(TEST_RELEASE_MODULE) --test server -- $(VALGRIND_TESTS)
