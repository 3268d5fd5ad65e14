package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.micrometer.common.KeyValue;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationHandler;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.concurrent.ConcurrentMapCacheManager;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.util.ClassUtils;
import redisguard.boot.EvictTags;

/** The starter takes charge, or the application has chosen otherwise, or it does not start. */
class StartTest extends Application {
  @EnableAutoConfiguration
  static class NoCaching {}

  static class Orders {
    @Cacheable(cacheNames = "order", key = "#id")
    public String find(String id, Supplier<String> load) {
      return load.get();
    }

    @CacheEvict("order")
    public void evict(String id) {}
  }

  static class Tags {
    @EvictTags("'a'")
    public void touch() {}
  }

  static class Unseen {
    @CacheEvict("order")
    public Future<String> save(String id) {
      return null;
    }
  }

  static class Early {
    Early(Orders orders) {
      orders.find("early", () -> "row");
    }
  }

  static class OwnCache {
    @Bean
    CacheManager cacheManager() {
      return new ConcurrentMapCacheManager();
    }
  }

  static class Spans implements ObservationHandler<Observation.Context> {
    final List<String> ended = new CopyOnWriteArrayList<>();

    @Override
    public void onStop(Observation.Context span) {
      var parent = span.getParentObservation();
      String within = parent == null ? "" : " in " + parent.getContextView().getName();
      var tags = span.getAllKeyValues().stream().map(KeyValue::getValue).toList();
      ended.add(span.getName() + tags + within);
    }

    @Override
    public boolean supportsContext(Observation.Context span) {
      return span.getName().startsWith("redis.guard");
    }
  }

  private void assertRefused(String why, Class<?> main, Class<?>... beans) {
    String message =
        assertThrows(RuntimeException.class, () -> start(main, List.of(beans))).getMessage();
    assertTrue(message.contains(why), message);
  }

  @Test
  void whatWouldGoUnguardedStopsTheStart() {
    assertRefused("would not be cached. Add @EnableCaching", NoCaching.class, Orders.class);
    assertRefused("Tags.touch has @EvictTags", Base.class, Tags.class, OwnCache.class);
    assertRefused("Unseen.save, which returns a java.util.concurrent", Base.class, Unseen.class);
    start(NoCaching.class, List.of(Orders.class, Tags.class), "spring.cache.type=none");
  }

  @Test
  void withoutTheStarterBootChoosesAsItWouldHave() {
    assertFalse(ClassUtils.isPresent("com.github.benmanes.caffeine.cache.Caffeine", null));
    ApplicationContext app = start(List.of(Orders.class), "spring.cache.type=simple");
    assertInstanceOf(ConcurrentMapCacheManager.class, app.getBean(CacheManager.class));
  }

  @Test
  void methodThatRanDuringTheStartIsGuardedAfterIt() {
    ApplicationContext app = start(List.of(Orders.class, Early.class));
    app.getBean(Orders.class).find("1", () -> "one");
    assertEquals(1, count(app, "redis.guard.reads", "outcome", "loaded"));
  }

  @Test
  @SuppressWarnings("try")
  void inMemoryItCachesAndLocksWithNoRedis() {
    redis.kill();
    ApplicationContext app = start(List.of(Orders.class), "redis-guard.in-memory=true");
    Orders orders = app.getBean(Orders.class);
    orders.find("1", () -> "one");
    assertEquals("one", orders.find("1", Application::unused));
    orders.evict("1");
    assertEquals("new", orders.find("1", () -> "new"));
    Guard guard = app.getBean(Guard.class);
    try (GuardLock lock = guard.lock("lock:1", ofMinutes(1), Duration.ZERO)) {
      assertTrue(guard.tryLock("lock:1", ofMinutes(1), ofMillis(10)).isEmpty());
    }
    guard.lock("lock:1", ofMinutes(1), Duration.ZERO).close();
  }

  @Test
  void readsAreMeteredAndTraced() {
    ApplicationContext app = start(List.of(Orders.class, Spans.class));
    Orders orders = app.getBean(Orders.class);
    List.of("1", "1", "1").forEach(id -> orders.find(id, () -> null));
    orders.evict("1");
    assertEquals(2, count(app, "cache.gets", "cache", "order", "result", "hit"));
    assertEquals(1, count(app, "cache.gets", "cache", "order", "result", "miss"));
    assertEquals(1, count(app, "cache.evictions", "name", "order"));
    assertEquals(
        List.of("redis.guard.load[order] in redis.guard.read", "redis.guard.read[order, null]"),
        app.getBean(Spans.class).ended.subList(0, 2));
  }
}
