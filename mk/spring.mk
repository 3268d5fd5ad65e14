# The Spring example and the Spring benchmark. Each is built with the starter, from source.

SPRING_MAVEN = $(MAVEN) --also-make
SPRING_PACKAGE = $(SPRING_MAVEN) --quiet -DskipTests package

.PHONY: example-spring test-example-spring bench-spring lint-spring spring-example-tools

example-spring test-example-spring bench-spring: export GUARD_MODULE ?= $(MODULE)

spring-example-tools: java-tools
	@scripts/need.sh postgres curl

example-spring: build spring-example-tools ## Run two instances of the Spring example, until Ctrl-C
	$(SPRING_PACKAGE) --projects ../examples/spring
	@scripts/example-spring.sh examples/spring/target/shop.jar

test-example-spring: build spring-example-tools ## Test the Spring example against its database
	$(SPRING_MAVEN) --projects ../examples/spring test \
		'-Dtest=Shop*Test' -Dsurefire.failIfNoSpecifiedTests=false

bench-spring: build java-tools ## Compare the starter's speed with Spring Data Redis's (ROUNDS=9)
	$(SPRING_PACKAGE) --projects spring-benchmark
	@scripts/bench-spring.sh clients/spring-benchmark/target/benchmark.jar $(ROUNDS)

lint-spring: java-tools ## Lint the Spring example and benchmark, and what they are built from
	$(SPRING_MAVEN) --projects ../examples/spring,spring-benchmark test-compile checkstyle:check
