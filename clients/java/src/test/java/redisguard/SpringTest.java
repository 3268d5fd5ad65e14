package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static redisguard.Threads.eventually;
import static redisguard.Threads.inThreads;
import static redisguard.Threads.join;

import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.CachingConfigurer;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.interceptor.LoggingCacheErrorHandler;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.TransactionTemplate;
import redisguard.spring.GuardCacheManager;

class SpringTest extends OneServer {
  private CacheErrorHandler errorHandler;

  record Configurer(CacheErrorHandler errorHandler) implements CachingConfigurer {}

  @EnableCaching
  static class Orders {
    private final Database db;

    Orders(Database db) {
      this.db = db;
    }

    @Cacheable(cacheNames = "order", sync = true)
    public String find(Object id) throws Exception {
      return db.load(id.toString());
    }

    @Cacheable("order")
    public String findWithoutSync(int id) throws Exception {
      return db.load("" + id);
    }

    @CacheEvict(cacheNames = "order", key = "#p0")
    public void save(int id, String row) {
      db.rows.put("" + id, row);
    }

    @CachePut(cacheNames = "order", key = "#p0")
    public String put(int id, String row) {
      return row;
    }

    @CacheEvict(cacheNames = "order", allEntries = true)
    public void evictAll() {}
  }

  /** Commits nothing, but runs Spring's own callbacks. */
  @SuppressWarnings("serial")
  static class Transactions extends AbstractPlatformTransactionManager {
    @Override
    protected Object doGetTransaction() {
      return new Object();
    }

    @Override
    protected void doBegin(Object transaction, TransactionDefinition definition) {}

    @Override
    protected void doCommit(DefaultTransactionStatus status) {}

    @Override
    protected void doRollback(DefaultTransactionStatus status) {}
  }

  private Orders application(UnaryOperator<GuardCacheManager> configure) {
    var manager = configure.apply(new GuardCacheManager(closing(client().connect())));
    var context = closing(new AnnotationConfigApplicationContext());
    context.registerBean(CacheManager.class, () -> manager);
    context.registerBean(Orders.class, () -> new Orders(db));
    context.registerBean(CachingConfigurer.class, () -> new Configurer(errorHandler));
    context.refresh();
    return context.getBean(Orders.class);
  }

  private Orders application(CacheOptions options) {
    return application(manager -> manager.with("order", options));
  }

  @Test
  void twoApplicationsLoadOnceAndEvictForEachOther() throws Exception {
    var apps = List.of(application(ORDERS), application(ORDERS));
    db.hold();
    var readers = inThreads(20, n -> apps.get(n % 2).findWithoutSync(1));
    redis.awaitBlocked(1);
    db.resume();
    assertEquals(Collections.nCopies(20, "one"), join(readers));
    assertEquals(1, db.queries.get());
    apps.get(0).save(1, "new");
    assertEquals("new", apps.get(1).find(1));
  }

  @Test
  void unconfiguredNameCachesValuesAndNulls() throws Exception {
    Orders orders = application(manager -> manager);
    for (int round = 0; round < 2; round++) {
      assertEquals("one", orders.find(1));
      assertNull(orders.find(9));
      assertEquals("two", orders.findWithoutSync(2));
      assertNull(orders.findWithoutSync(8));
    }
    assertEquals(4, db.queries.get());
    assertEquals("1", redis.call("EXISTS order:1"));
    assertThrows(IllegalArgumentException.class, () -> orders.find(new Object()));
  }

  @Test
  void filterGatesAndLearnsFromEvictAndPut() throws Exception {
    var cache = cache(FILTERED);
    rebuild(cache);
    Orders orders = application(manager -> manager.with("order", cache));
    assertNull(orders.find(9));
    assertEquals(0, db.queries.get());
    orders.save(9, "new");
    assertEquals("new", orders.find(9));
    orders.put(8, "put");
    assertEquals("put", orders.find(8));
    assertEquals("1", redis.call("GUARD.BFEXISTS orders 8"));
  }

  @Test
  void methodsExceptionPassesThroughAndRefusalIsNotNull() {
    Orders orders = application(ORDERS.backoff(ofMinutes(5)));
    db.failure = new IOException("down");
    assertSame(db.failure, assertThrows(IOException.class, () -> orders.find(1)));
    assertEquals(
        Status.FAILED, assertThrows(RefusedException.class, () -> orders.find(1)).status());
  }

  @Test
  void staleValueIsRefreshedThroughTheMethod() throws Exception {
    Orders orders = application(ORDERS.ttl(ofMillis(1)).stale(ofMinutes(5)));
    orders.find(1);
    db.rows.put("1", "new");
    eventually("the refresh lands", () -> orders.find(1).equals("new"));
  }

  @Test
  void evictionWaitsForTheCommit() throws Exception {
    Orders orders = application(ORDERS);
    orders.find(1);
    new TransactionTemplate(new Transactions())
        .executeWithoutResult(
            status -> {
              orders.save(1, "new");
              assertEquals("1", redis.call("EXISTS order:1"));
            });
    assertEquals("new", orders.find(1));
  }

  @Test
  void evictAllSparesTheFilterAndOtherPrefixes() throws Exception {
    Orders orders = application(CacheOptions.prefix("o*:").filter("o*:ids"));
    redis.call("GUARD.BFADD o*:ids 1");
    redis.call("SET other:1 kept");
    orders.find(1);
    orders.evictAll();
    assertEquals(Set.of("o*:ids", "other:1"), Set.of(redis.call("KEYS *").split(" ")));
  }

  @Test
  void errorHandlerCannotUndoRefusal() {
    errorHandler = new LoggingCacheErrorHandler();
    Orders orders = application(ORDERS.backoff(ofMinutes(5)));
    db.failure = new IOException("down");
    assertThrows(IOException.class, () -> orders.find(1));
    assertThrows(RefusedException.class, () -> orders.find(1));
    assertEquals(1, db.queries.get());
  }

  @Test
  void failedEvictionReachesTheCaller() {
    Orders orders = application(ORDERS);
    redis.kill();
    assertThrows(UnavailableException.class, () -> orders.save(1, "new"));
  }
}
