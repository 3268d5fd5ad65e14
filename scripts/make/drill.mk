.PHONY: drill

CHARTS ?= $(TARGET_DIR)/drill

drill: build cli ## Compare four strategies in front of PostgreSQL (EVENTS picks some; CHARTS=DIR)
	@scripts/need.sh postgres
	cargo build --locked --release --quiet --package redis-guard-client --example reader
	READER_RUST=$(TARGET_DIR)/release/examples/reader \
	GUARD_MODULE=$(MODULE) GUARD_CLI=$(CLI) cargo run --locked --release --quiet --package drill -- \
		--charts $(CHARTS) $(EVENTS)
