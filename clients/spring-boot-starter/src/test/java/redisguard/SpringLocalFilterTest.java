package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.micrometer.core.instrument.MeterRegistry;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.cache.CacheManager;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;
import redisguard.TransactionRules.Orders;
import redisguard.spring.GuardCacheManager;

/** The copy of a filter, through Spring. */
class SpringLocalFilterTest extends Application {
  private static final String PREFIX = "redis-guard.caches.order.prefix=order:";
  private static final String FILTER = "redis-guard.caches.order.filter=orders";

  static class PlainManager {
    @Bean
    Guard guard(Environment settings) {
      return patient("redis://127.0.0.1:" + settings.getProperty("spring.data.redis.port"))
          .connect();
    }

    @Bean
    CacheManager cacheManager(Guard guard) {
      return new GuardCacheManager(guard).with("order", FILTERED.localFilter());
    }
  }

  private static GuardedCache<?> cacheOf(ApplicationContext app, String name) {
    return (GuardedCache<?>) app.getBean(CacheManager.class).getCache(name).getNativeCache();
  }

  /** Leaves three rejections by the copy. */
  private void assertSeesRowOfAnotherInstance(ApplicationContext app) {
    ApplicationContext other = start(List.of(Orders.class), PREFIX, FILTER);
    other
        .getBean(JdbcTemplate.class)
        .execute("CREATE TABLE orders (id INT PRIMARY KEY, body VARCHAR)");
    redis.call("GUARD.BFRESERVE orders 0.000001 100 TOKEN t");
    redis.call("GUARD.BFCOMMIT orders t");
    Orders orders = app.getBean(Orders.class);
    awaitCopy(cacheOf(app, "order"), () -> assertNull(orders.find(9)));

    inTransaction(
        other,
        () -> {
          other.getBean(Orders.class).save(8, "new");
          assertNull(Threads.join(Threads.inThread(() -> orders.find(8))));
        });
    assertEquals("new", orders.find(8));
    inTransaction(app, () -> assertNull(orders.find(7)));
    inTransaction(
        app,
        () -> {
          orders.save(7, "own");
          assertEquals("own", orders.find(7));
        });
    assertEquals("own", orders.find(7));
    assertEquals(3, cacheOf(app, "order").counts().localRejections());
  }

  private static void inTransaction(ApplicationContext app, Runnable work) {
    new TransactionTemplate(app.getBean(PlatformTransactionManager.class))
        .executeWithoutResult(status -> work.run());
  }

  @Test
  void starterSeesNewRowsAndReportsTheCopy() {
    ApplicationContext app =
        start(List.of(Orders.class), PREFIX, FILTER, "redis-guard.caches.order.local-filter=true");
    MeterRegistry meters = app.getBean(MeterRegistry.class);
    assertEquals(Double.NaN, meters.get("redis.guard.copy.age").timeGauge().value());
    assertSeesRowOfAnotherInstance(app);
    assertEquals(
        3,
        meters.get("redis.guard.copy.rejections").tag("cache", "order").functionCounter().count());
    assertTrue(meters.get("redis.guard.copy.syncs").functionCounter().count() >= 3);
    assertTrue(meters.get("redis.guard.copy.size").gauge().value() >= 64);
    assertTrue(meters.get("redis.guard.copy.age").timeGauge().value() > 0);
  }

  @Test
  void plainManagerSeesNewRows() {
    assertSeesRowOfAnotherInstance(start(List.of(Orders.class, PlainManager.class)));
  }

  @Test
  void defaultsAreForCachesWithFilter() {
    ApplicationContext app =
        start(
            List.of(),
            FILTER,
            "redis-guard.defaults.local-filter-max-age=2s",
            "redis-guard.defaults.local-filter-max-bytes=1MB",
            "redis-guard.caches.order.sync-interval=20ms",
            "redis-guard.caches.user.filter=users",
            "redis-guard.caches.user.local-filter=false");
    CacheOptions.Settings order = cacheOf(app, "order").options().settings();
    assertEquals(Duration.ofSeconds(2), order.localFilterMaxAge);
    assertEquals(1 << 20, order.localFilterMaxBytes);
    assertEquals(Duration.ofMillis(20), order.syncInterval);
    assertNull(cacheOf(app, "user").options().settings().localFilterMaxAge);
    assertNull(cacheOf(app, "other").options().settings().localFilterMaxAge);
  }

  @Test
  void mistakesStopTheStartAndAreNamed() {
    assertFailsWith("the cache order: localFilter needs a filter", "local-filter=true");
    assertFailsWith("the cache order: syncInterval must be from 1 ms to 1 min", "sync-interval=2m");
    assertFailsWith("localFilterMaxBytes must be positive", "local-filter-max-bytes=0");
  }

  private void assertFailsWith(String text, String setting) {
    String property = "redis-guard.caches.order." + setting;
    Throwable error = assertThrows(RuntimeException.class, () -> start(List.of(), property));
    assertTrue(error.getMessage().contains(text), error.getMessage());
  }
}
