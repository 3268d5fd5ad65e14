package redisguard;

import static java.time.Duration.ZERO;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static redisguard.Threads.PATIENCE;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionTemplate;
import reactor.core.publisher.Mono;
import redisguard.TransactionRules.Orders;
import redisguard.boot.CacheableBatch;
import redisguard.boot.MissingRow;
import redisguard.spring.GuardCacheManager;

/** On a followed cache no new row is "not found", and with max-staleness 0 no value is old. */
class FollowedTest extends Application {
  private static final String CONSISTENT = "redis-guard.caches.order.max-staleness=0";

  private ApplicationContext app;
  private ScriptedFeed feed;
  private Orders orders;
  private JdbcTemplate sql;

  static class OtherReads {
    private final Orders uncached;

    OtherReads(JdbcTemplate sql) {
      uncached = new Orders(sql);
    }

    @Cacheable("order")
    @MissingRow(NoSuchElementException.class)
    public String orThrow(int id) {
      return Optional.ofNullable(uncached.find(id)).orElseThrow();
    }

    @Cacheable("order")
    public CompletableFuture<String> future(int id) {
      return CompletableFuture.completedFuture(uncached.find(id));
    }

    @Cacheable("order")
    public Mono<String> mono(int id) {
      return Mono.fromSupplier(() -> uncached.find(id));
    }

    @CacheableBatch("order")
    public Map<Integer, String> batch(List<Integer> ids) {
      return ids.stream().collect(Collectors.toMap(id -> id, uncached::find));
    }
  }

  static class PlainManager {
    @Bean
    Guard guard(Environment settings) {
      return patient("redis://127.0.0.1:" + settings.getProperty("spring.data.redis.port"))
          .confirmWait(PATIENCE)
          .connect();
    }

    @Bean
    CacheManager cacheManager(Guard guard, Environment settings) {
      boolean isConsistent = settings.containsProperty("consistent");
      return new GuardCacheManager(guard)
          .with("order", isConsistent ? ORDERS.maxStaleness(ZERO) : ORDERS);
    }
  }

  private void begin(Class<?> beans, String... properties) {
    feed = ScriptedFeed.open(redis);
    Stream<String> usual =
        Stream.of(
            "redis-guard.caches.order.prefix=order:",
            "redis-guard.defaults.settle=5m",
            "redis-guard.local-cache=100",
            "redis-guard.confirm-wait=50s");
    app =
        start(
            List.of(Orders.class, beans),
            Stream.concat(usual, Stream.of(properties)).toArray(String[]::new));
    orders = app.getBean(Orders.class);
    sql = app.getBean(JdbcTemplate.class);
    sql.execute("CREATE TABLE orders (id INT PRIMARY KEY, body VARCHAR)");
  }

  private void commit(int id, String body) {
    sql.update("MERGE INTO orders VALUES (?, ?)", id, body);
  }

  private String inTransaction(boolean isReadOnly, Supplier<String> work) {
    var template = new TransactionTemplate(app.getBean(PlatformTransactionManager.class));
    template.setReadOnly(isReadOnly);
    template.setIsolationLevel(TransactionDefinition.ISOLATION_REPEATABLE_READ);
    return template.execute(status -> work.get());
  }

  private List<IntFunction<String>> everyWayToRead() {
    OtherReads other = app.getBean(OtherReads.class);
    return List.of(
        orders::find,
        orders::findWithoutSync,
        id -> inTransaction(true, () -> orders.find(id)),
        id -> inTransaction(false, () -> orders.find(id)),
        other::orThrow,
        id -> other.future(id).join(),
        id -> other.mono(id).block(),
        id -> other.batch(List.of(id)).get(id));
  }

  /** A transaction begins, the follower applies a commit, and only then the transaction reads. */
  private String readFromOldSnapshot(boolean isReadOnly, int id) {
    return inTransaction(
        isReadOnly,
        () -> {
          sql.queryForList("SELECT * FROM orders");
          join(inThread(() -> sql.update("MERGE INTO orders VALUES (?, 'new')", id)));
          feed.apply(id);
          return orders.find(id);
        });
  }

  @Test
  void newRowIsFoundBeforeTheFollowerHasAppliedIt() {
    begin(OtherReads.class);
    int ids = 0;
    for (IntFunction<String> read : everyWayToRead()) {
      int id = ++ids;
      assertNull(orders.find(id));
      assertNull(feed.behind(() -> orders.find(id)));
      commit(id, "new");
      assertNull(app.getBean(CacheManager.class).getCache("order").get(id));
      assertEquals("new", feed.behind(() -> read.apply(id), id));
    }
  }

  @Test
  void withLapsedFollowerEveryReadOfMissingRowLoads() {
    begin(OtherReads.class);
    assertThrows(NoSuchElementException.class, () -> app.getBean(OtherReads.class).orThrow(1));
    feed.lapse();
    commit(1, "new");
    everyWayToRead().forEach(read -> assertEquals("new", read.apply(1)));
  }

  @Test
  void consistentReadSeesEveryCommit() {
    begin(OtherReads.class, "redis-guard.defaults.max-staleness=0");
    int ids = 0;
    for (IntFunction<String> read : everyWayToRead()) {
      int id = ++ids;
      commit(id, "old");
      assertEquals("old", feed.behind(() -> orders.find(id)));
      // A change that no follower will report shows that this is a hit.
      commit(id, "unseen");
      assertEquals("old", feed.behind(() -> read.apply(id)));
      commit(id, "new");
      assertEquals("new", feed.behind(() -> read.apply(id), id));
    }
  }

  @Test
  void oldSnapshotLeavesNoMarker() {
    begin(OtherReads.class);
    for (int id : List.of(1, 2)) {
      assertNull(readFromOldSnapshot(id == 1, id));
      assertEquals("new", feed.behind(() -> orders.find(id)));
    }
  }

  @Test
  void oldSnapshotLeavesNoValueForConsistentReads() {
    begin(OtherReads.class, CONSISTENT);
    for (int id : List.of(1, 2)) {
      commit(id, "old");
      assertEquals("old", feed.behind(() -> readFromOldSnapshot(id == 1, id)));
      assertEquals("new", feed.behind(() -> orders.find(id)));
    }
  }

  @Test
  void plainManagerWithoutSyncHidesNoNewRow() {
    begin(PlainManager.class);
    assertNull(feed.behind(() -> orders.findWithoutSync(1)));
    commit(1, "new");
    assertEquals("new", feed.behind(() -> orders.findWithoutSync(1), 1));
  }

  @Test
  void plainManagerReadsConsistently() {
    begin(PlainManager.class, "consistent=true");
    commit(1, "old");
    assertEquals("old", feed.behind(() -> orders.find(1)));
    commit(1, "new");
    assertEquals("new", feed.behind(() -> orders.find(1), 1));
    commit(1, "newer");
    assertEquals("newer", feed.behind(() -> orders.findWithoutSync(1), 1));
  }
}
