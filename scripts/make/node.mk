# The Node.js package.

NODE := clients/node
NODE_BUILT := $(NODE)/build/.built
NODE_FRAMEWORKS := $(NODE)/frameworks/node_modules/.package-lock.json
# One file at a time: each runs its own tests side by side, and some restart servers on their ports.
NODE_TESTS := cd $(NODE) && node --test --test-concurrency=1 --test-reporter=spec build/test/*.test.js

.PHONY: test-node test-node-all lint-node bench-node

$(NODE_BUILT): $(NODE)/node_modules/.package-lock.json $(wildcard $(NODE)/tsconfig*.json) \
		$(shell find $(NODE)/src $(NODE)/test $(NODE)/bench)
	rm -rf $(NODE)/dist $(NODE)/build
	npm --prefix $(NODE) run prepare
	npm --prefix $(NODE) run build:tests
	touch $@

test-node test-node-all bench-node: export GUARD_MODULE ?= $(MODULE)
test-node-all: export GUARD_SUITE := all

test-node: build $(NODE_BUILT) $(NODE_FRAMEWORKS) ## Test the Node.js package
	@scripts/need.sh git openssl
	$(NODE_TESTS)
	npm --prefix $(NODE)/frameworks test

test-node-all: test-node ## The same, with every scenario on both versions of both drivers

lint-node: $(NODE_BUILT) ## Lint and type-check the Node.js package
	npm --prefix $(NODE) run lint

bench-node: build $(NODE_BUILT) $(NODE_FRAMEWORKS) ## Measure the Node.js package's hits against plain GET and BentoCache
	node $(NODE)/build/bench/hits.js
	node $(NODE)/frameworks/local-hits.js
