# The Spring examples and the Java benchmarks. Each is built with what it uses, from source.

SPRING_MAVEN = $(MAVEN) --also-make
SPRING_PACKAGE = $(SPRING_MAVEN) --quiet -DskipTests package

.PHONY: example-spring test-example-spring bench-spring bench-local-filter-java bench-locks lint-spring spring-example-tools

example-spring test-example-spring bench-spring bench-local-filter-java bench-locks: export GUARD_MODULE ?= $(MODULE)
example-spring test-example-spring: export GUARD_CLI ?= $(CLI)

spring-example-tools: java-tools
	@scripts/need.sh postgres curl

example-spring: build cli spring-example-tools ## Run two instances of the Spring example, until Ctrl-C
	$(SPRING_PACKAGE) --projects ../examples/spring
	@scripts/example-spring.sh examples/spring/target/shop.jar

test-example-spring: build cli spring-example-tools ## Test the Spring examples against their databases
	scripts/databases.sh mysql-8.4 $(SPRING_MAVEN) --projects ../examples/spring,../examples/spring-mysql package \
		'-Dtest=Shop*Test,SaleTest' -Dsurefire.failIfNoSpecifiedTests=false

bench-spring: build java-tools ## Compare the starter's speed with Spring Data Redis's and Redisson's (ROUNDS=9)
	$(SPRING_PACKAGE) --projects ../bench/spring
	@scripts/bench-spring.sh bench/spring/target/benchmark.jar $(ROUNDS)

bench-local-filter-java: build java-tools ## Measure the Java client's copy of the filter (IDS=10000000)
	$(SPRING_PACKAGE) --projects ../bench/local-filter
	@HEAP=10g scripts/bench-spring.sh bench/local-filter/target/benchmark.jar $(IDS)

bench-locks: build java-tools ## Compare the Java client's lock with Redisson's
	$(SPRING_PACKAGE) --projects ../bench/locks
	@scripts/bench-spring.sh bench/locks/target/benchmark.jar

lint-spring: java-tools ## Lint the Spring examples, the Java benchmarks, and what they are built from
	$(SPRING_MAVEN) --projects ../examples/spring,../examples/spring-mysql,../bench/spring,../bench/local-filter,../bench/locks \
		test-compile checkstyle:check
	$(JAVA_CLIENT) checkstyle:check@layers
