package redisguard;

import static java.util.Objects.requireNonNull;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThread;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.aspectj.lang.JoinPoint;
import org.aspectj.lang.annotation.Aspect;
import org.aspectj.lang.annotation.Before;
import org.junit.jupiter.api.Test;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.Caching;
import org.springframework.cache.annotation.CachingConfigurer;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.interceptor.LoggingCacheErrorHandler;
import org.springframework.core.task.VirtualThreadTaskExecutor;
import org.springframework.transaction.reactive.TransactionContextManager;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import redisguard.boot.CacheTags;
import redisguard.boot.CacheableBatch;
import redisguard.boot.EvictTags;
import redisguard.boot.MissingRow;

class AnnotationsTest extends Application {
  private static final ThreadLocal<String> TENANT = new ThreadLocal<>();

  @SuppressWarnings("serial")
  static class NotFound extends RuntimeException {
    NotFound(String id) {
      super("no order " + id);
    }
  }

  static class Orders {
    private Database db;

    public void use(Database db) {
      this.db = db;
    }

    @Cacheable("order")
    public String find(String id) throws Exception {
      return db.load(id);
    }

    @Cacheable(cacheNames = "order", sync = true)
    public Optional<String> optional(String id) throws Exception {
      return Optional.ofNullable(db.load(id));
    }

    @Cacheable("order")
    public CompletableFuture<String> future(String id) {
      return mono(id).toFuture();
    }

    @Cacheable("order")
    public Mono<String> mono(String id) {
      return Mono.fromCallable(() -> db.load(id));
    }

    @Cacheable("letters")
    public Flux<String> flux(String id) {
      return Flux.deferContextual(
          context -> mono(id).flatMapIterable(row -> List.of(row, context.<String>get("user"))));
    }

    @Cacheable(cacheNames = "order", condition = "#id != '3'", unless = "#result == 'two'")
    public String choosy(String id) throws Exception {
      return db.load(id);
    }

    @Cacheable("order")
    public String orThrow(String id) throws Exception {
      return optional(id).orElseThrow(() -> new NotFound(id));
    }

    @Cacheable("order")
    @MissingRow(NotFound.class)
    public String orMissing(String id) throws Exception {
      return orThrow(id);
    }

    @Cacheable("order")
    public String forTenant(String id) throws Exception {
      return TENANT.get() == null ? null : db.load(id);
    }

    @Caching(
        cacheable = @Cacheable(cacheNames = "order", key = "#id", condition = "!#reload"),
        put = @CachePut(cacheNames = "order", key = "#id", condition = "#reload"))
    public String findOrReload(String id, boolean reload) throws Exception {
      return db.load(id);
    }

    @Cacheable({"order", "archive"})
    public String findInEither(String id) throws Exception {
      return db.load(id);
    }

    @Cacheable("archive")
    public String findArchived(String id) throws Exception {
      return db.load(id);
    }

    @CachePut(cacheNames = "list", key = "#user")
    public List<String> putList(String user) {
      return List.of("put");
    }

    @Cacheable("order")
    public String findTwo(String id, String tenant) {
      return id + tenant;
    }

    @CacheableBatch("order")
    public Map<String, String> findAll(List<String> ids) throws Exception {
      db.rows.put("asked", ids.toString());
      return db.loadMany(ids);
    }

    @Cacheable("list")
    @CacheTags({"'user:' + #user", "#result.!['row:' + #this]"})
    public List<String> listOf(String user) throws Exception {
      return List.of(db.load("1"), db.load("2"));
    }

    @EvictTags("#tag")
    public void touch(String tag) {}

    @Caching(evict = {@CacheEvict("order"), @CacheEvict(cacheNames = "order", key = "'2'")})
    public void evict(String id) {}
  }

  @Aspect
  static class Audit {
    @Before("execution(* *..Orders.*(String))")
    public void before(JoinPoint call) {
      requireNonNull(call.getArgs()[0]);
    }
  }

  static class SwallowErrors implements CachingConfigurer {
    @Override
    public CacheErrorHandler errorHandler() {
      return new LoggingCacheErrorHandler();
    }
  }

  private Orders orders(String... properties) {
    String[] all =
        Stream.concat(Stream.of("redis-guard.key-prefix="), Stream.of(properties))
            .toArray(String[]::new);
    Orders orders =
        start(List.of(Orders.class, Audit.class, SwallowErrors.class), all).getBean(Orders.class);
    orders.use(db);
    return orders;
  }

  @Test
  void everyKindOfMethodLoadsOnceOverTwoApplications() {
    List<Orders> apps = List.of(orders(), orders());
    Map<String, Codec.Conversion<Orders, String>> kinds =
        Map.of(
            "plain", app -> app.find("plain"),
            "optional", app -> app.optional("optional").orElseThrow(),
            "future", app -> app.future("future").get(),
            "mono", app -> app.mono("mono").block());
    kinds.forEach(
        (id, call) -> {
          db.rows.put(id, "row");
          db.queries.set(0);
          db.hold();
          var readers = inThreads(10, index -> call.apply(apps.get(index % 2)));
          redis.awaitBlocked(1);
          db.resume();
          assertEquals(Collections.nCopies(10, "row"), join(readers));
          assertEquals(1, db.queries.get(), id);
          assertEquals("string", redis.call("TYPE order:" + id));
        });
  }

  @Test
  void asyncMethodsDoNotBlockAndKeepTheirContextAndErrors() throws Exception {
    Orders orders = orders();
    db.hold();
    CompletableFuture<String> pending = orders.future("1");
    db.awaitQueries(1);
    db.resume();
    assertEquals("one", pending.get());
    for (int round = 0; round < 2; round++) {
      assertNull(orders.mono("9").block());
      Flux<String> flux = orders.flux("2").contextWrite(context -> context.put("user", "u"));
      assertEquals(List.of("two", "u"), flux.collectList().block());
    }
    assertEquals(3, db.queries.get());
    db.failure = new IOException("down");
    assertSame(
        db.failure, assertThrows(ExecutionException.class, orders.future("3")::get).getCause());
  }

  @Test
  void rowReadInReactiveTransactionIsNotStored() {
    Mono<String> row = orders().mono("1");
    assertEquals(
        "one", row.contextWrite(TransactionContextManager.createTransactionContext()).block());
    assertEquals("0", redis.call("EXISTS order:1"));
  }

  @Test
  void conditionAndUnlessStoreNothingAndHoldNoLease() throws Exception {
    Orders orders = orders("redis-guard.defaults.lease=1h");
    for (String id : List.of("1", "2", "3", "1", "2", "3")) {
      assertEquals(db.rows.get(id), orders.choosy(id));
    }
    assertEquals(5, db.queries.get());
  }

  @Test
  void putBesideCacheableRunsOnlyWhenItsConditionPasses() throws Exception {
    Orders orders = orders("redis-guard.defaults.settle=100ms");
    orders.findOrReload("1", false);
    db.rows.put("1", "new");
    assertEquals("one", orders.findOrReload("1", false));
    orders.evict("1");
    assertEquals("new", orders.findOrReload("1", true));
    assertTrue(Long.parseLong(redis.call("PTTL order:1")) > 100_000, "it ends the settle window");
    assertEquals("new", orders.find("1"));
    assertEquals(2, db.queries.get());
  }

  @Test
  void methodsOwnExceptionStartsNoBackoffButTheDatabasesDoes() throws Exception {
    setPolicy("{'breaker':{}}");
    Orders orders = orders("redis-guard.defaults.backoff=5m");
    for (int id = 10; id < 70; id++) {
      String bogus = "" + id / 2 * 10;
      assertThrows(NotFound.class, () -> orders.orThrow(bogus));
    }
    assertEquals("one", orders.orThrow("1"));
    db.failure = new IOException("down");
    assertSame(db.failure, assertThrows(IOException.class, () -> orders.find("2")));
    assertEquals(
        Status.FAILED, assertThrows(RefusedException.class, () -> orders.find("2")).status());
  }

  @Test
  void markerAndFilterThrowTheMethodsException() {
    redis.call("GUARD.BFRESERVE orders 0.000001 100 TOKEN t");
    redis.call("GUARD.BFLOAD orders t 8");
    redis.call("GUARD.BFCOMMIT orders t");
    Orders orders = orders("redis-guard.caches.order.filter=orders");
    for (String id : List.of("8", "8", "9")) {
      assertEquals(
          "no order " + id, assertThrows(NotFound.class, () -> orders.orMissing(id)).getMessage());
    }
    assertEquals(1, db.queries.get());
    var error = assertThrows(IllegalArgumentException.class, () -> orders.findTwo("1", "t"));
    assertTrue(error.getMessage().contains("its filter knows rows by one id"), error.getMessage());
  }

  @Test
  void errorHandlerCannotUndoTheBudget() {
    setPolicy("{'node_loads_per_second':5}");
    Orders orders = orders();
    int refused = 0;
    for (String id : ids(100, 300)) {
      try {
        orders.find(id);
      } catch (Exception e) {
        refused += assertInstanceOf(RefusedException.class, e).status() == Status.LIMITED ? 1 : 0;
      }
    }
    assertTrue(refused > 0);
    assertEquals(200 - refused, db.queries.get());
  }

  @Test
  void refreshHasTheCallersContext() throws Exception {
    Orders orders = orders("redis-guard.defaults.ttl=1ms", "redis-guard.defaults.stale=1h");
    TENANT.set("tenant");
    orders.forTenant("1");
    db.rows.put("1", "new");
    eventually("it is refreshed", () -> !"one".equals(orders.forTenant("1")));
    assertEquals("new", orders.forTenant("1"));
    db.failure = new IOException("down");
    Thread.sleep(5);
    assertEquals("new", orders.forTenant("1"));
  }

  @Test
  void batchLoadsOnlyWhatIsMissingAndSharesItsCache() throws Exception {
    Orders orders = orders();
    orders.find("2");
    assertEquals("{3=three, 2=two, 1=one}", orders.findAll(List.of("3", "9", "2", "1")).toString());
    assertEquals("[3, 9, 1]", db.rows.get("asked"));
    assertEquals("three", orders.find("3"));
    assertEquals(Map.of(), orders.findAll(List.of("9")));
    assertEquals(2, db.queries.get());
  }

  @Test
  void tagsComeFromArgumentsAndResult() throws Exception {
    Orders orders = orders("redis-guard.defaults.settle=1h");
    orders.listOf("7");
    Map.of("user:7", 2, "row:two", 2, "user:8", 0)
        .forEach(
            (tag, queries) -> {
              db.queries.set(0);
              orders.touch(tag);
              assertEquals(List.of("one", "two"), join(inThread(() -> orders.listOf("7"))));
              assertEquals(queries, db.queries.get(), tag);
            });
  }

  @Test
  void putIntoTaggedCacheDoesNotOutliveTheTags() throws Exception {
    Orders orders = orders();
    orders.putList("7");
    orders.touch("user:7");
    assertEquals(List.of("one", "two"), orders.listOf("7"));
  }

  @Test
  void everyNamedCacheIsReadAndOnlyTheMethodFillsThem() throws Exception {
    Orders orders = orders();
    assertEquals("one", orders.findInEither("1"));
    assertEquals("two", orders.findArchived("2"));
    assertEquals("two", orders.findInEither("2"));
    assertEquals(List.of("one", "one"), List.of(orders.find("1"), orders.findArchived("1")));
    assertEquals(2, db.queries.get());
    assertEquals("MISS", redis.call("GUARD.GET_RO order:2", 0));
  }

  @Test
  void virtualThreadsShareOneLoad() throws Exception {
    assumeTrue(Runtime.version().feature() >= 21, "this Java has no virtual threads");
    Orders orders = orders();
    db.hold();
    var threads = new VirtualThreadTaskExecutor();
    var reads = IntStream.range(0, 2000).mapToObj(n -> threads.submit(() -> orders.find("1")));
    final List<Future<String>> started = reads.toList();
    db.awaitQueries(1);
    db.resume();
    assertEquals(Collections.nCopies(2000, "one"), join(started));
    assertEquals(1, db.queries.get());
  }

  @Test
  void noEvictionIsLostToAnothersFailure() throws Exception {
    Orders orders = orders();
    db.rows.putAll(Map.of("1", "old", "2", "old"));
    assertEquals(List.of("old", "old"), List.of(orders.find("1"), orders.find("2")));
    db.rows.putAll(Map.of("1", "one", "2", "two"));
    redis.call("CONFIG SET min-replicas-to-write 1");
    orders.evict("1");
    assertEquals(List.of("one", "two"), List.of(orders.find("1"), orders.find("2")));
    redis.call("CONFIG SET min-replicas-to-write 0");
    for (String id : List.of("1", "2")) {
      eventually("it is evicted", () -> redis.call("GUARD.GET_RO order:" + id).startsWith("MISS"));
    }
  }
}
