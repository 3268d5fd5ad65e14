.PHONY: drill

CHARTS ?= $(TARGET_DIR)/drill

drill: build cli ## Compare four strategies in front of PostgreSQL (EVENTS picks some; CHARTS=DIR)
	@scripts/need.sh postgres
	GUARD_MODULE=$(MODULE) GUARD_CLI=$(CLI) cargo run --locked --release --quiet --package drill -- \
		--charts $(CHARTS) $(EVENTS)
