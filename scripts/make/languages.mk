# The test in which the five clients share keys. Its readers use what python.mk and node.mk
# install; those files are read after this one, so a second make builds them.

LANGUAGES := tests/languages
READERS := $(TARGET_DIR)/languages
JAVA_CLASSPATH = $(READERS):$(CURDIR)/clients/java/target/classes:$$(cat $(READERS)/classpath)

.PHONY: readers test-bank test-languages lint-languages java-reader python-and-node

test-languages test-bank lint-languages: export GOFLAGS = $(GO_TEST_FLAGS)
test-languages test-bank: export GUARD_MODULE ?= $(MODULE)
test-languages test-bank: export READER_RUST = $(TARGET_DIR)/debug/examples/reader
test-languages test-bank: export READER_JAVA = java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp $(JAVA_CLASSPATH) Reader
test-languages test-bank: export READER_PYTHON = env PYTHONPATH=$(CURDIR)/clients/python/src $(PYTHON_VENV)/bin/python -X utf8 reader.py
test-languages test-bank: export READER_NODE = node reader.mjs
test-languages test-bank: export READER_GO = $(READERS)/goreader

# --workspace, so that what `make test` has compiled is used again.
BANK := cargo test --locked --workspace --bin drill -- --ignored --nocapture bank::tests::

readers: build go-tools java-reader python-and-node
	@scripts/need.sh postgres
	cargo build --locked --workspace --example reader
	go -C $(LANGUAGES) build -o $(READERS)/goreader ./goreader

test-languages: readers ## Test that the five clients share keys and locks
	go -C $(LANGUAGES) test -vet=off -count=1 -parallel 2 .
	$(BANK)no_order_is_paid_twice

test-bank: readers ## Pay under locks through every fault, with each language as the holder
	$(BANK)every_fault

lint-languages: go-tools java-reader python-and-node ## Lint that test; `make lint` has its Rust reader
	! gofmt -l $(LANGUAGES) | grep .
	go -C $(LANGUAGES) vet ./...
	cd clients/python && export PATH=$(PYTHON_VENV)/bin:$$PATH reader="$$(echo ../../$(LANGUAGES)/*.py)" && \
		ruff check --config pyproject.toml $$reader && ruff format --check --config pyproject.toml $$reader && mypy $$reader
	cd clients/node && npx prettier --config package.json --check ../../$(LANGUAGES)/reader.mjs ../../$(LANGUAGES)/worker.mjs
	cd clients/node && for file in reader.mjs worker.mjs; do \
		npx eslint --stdin --stdin-filename $$file --config ../../$(LANGUAGES)/eslint.config.mjs \
			< ../../$(LANGUAGES)/$$file || exit; \
	done

python-and-node:
	@$(MAKE) --no-print-directory --silent $(PYTHON_VENV)/installed $(NODE_BUILT)

java-reader: $(READERS)/Reader.class

$(READERS)/Reader.class: $(wildcard $(LANGUAGES)/*.java) clients/java/pom.xml $(shell find clients/java/src/main -name '*.java') | java-tools
	$(JAVA_CLIENT) --quiet compile org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath \
		-DincludeScope=runtime -Dmdep.outputFile=$(READERS)/classpath
	javac -Xlint:all,-classfile,-path -Werror -cp $(JAVA_CLASSPATH) -d $(READERS) $(LANGUAGES)/*.java
