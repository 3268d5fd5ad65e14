# The run of the whole under faults, which tests/whole/README.md describes.

OPERATIONS ?= 0
WHOLE_LOGS := $(TARGET_DIR)/whole
WHOLE_TARGETS := test-whole test-whole-planted

.PHONY: $(WHOLE_TARGETS) whole-workers

$(WHOLE_TARGETS): export GUARD_MODULE ?= $(MODULE)
$(WHOLE_TARGETS): export GUARD_CLI ?= $(CLI)
$(WHOLE_TARGETS): export WORKER_RUST = $(TARGET_DIR)/release/worker
$(WHOLE_TARGETS): export WORKER_JAVA = java -Xmx256m -XX:+UseSerialGC -cp $(JAVA_CLASSPATH) Worker
$(WHOLE_TARGETS): export WORKER_PYTHON = $(PYTHON_VENV)/bin/python $(CURDIR)/$(LANGUAGES)/worker.py
$(WHOLE_TARGETS): export PYTHONPATH = $(CURDIR)/clients/python/src
$(WHOLE_TARGETS): export WORKER_NODE = node --expose-gc $(CURDIR)/$(LANGUAGES)/worker.mjs
$(WHOLE_TARGETS): export WORKER_GO = $(READERS)/goworker

whole-workers: build cli go-tools java-reader python-and-node
	@scripts/need.sh postgres pkill
	cargo build --locked --release --package whole
	go -C $(LANGUAGES) build -o $(READERS)/goworker ./goworker
	@mkdir -p $(WHOLE_LOGS)

test-whole: whole-workers ## Run the module, the follower and all clients under faults (SEED=1 OPERATIONS=0)
	cd $(WHOLE_LOGS) && $(TARGET_DIR)/release/whole --seed $(or $(SEED),1) --operations $(OPERATIONS)

test-whole-planted: whole-workers ## Check that it catches a fault in the module, the follower and a client
	scripts/test-planted.sh '$(TARGET_DIR)'
