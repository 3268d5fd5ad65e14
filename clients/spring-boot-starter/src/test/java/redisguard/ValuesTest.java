package redisguard;

import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;

import com.fasterxml.jackson.annotation.JsonIgnore;
import java.math.BigDecimal;
import java.time.ZonedDateTime;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.context.ApplicationContext;
import redisguard.boot.GuardCacheCustomizer;

/** What a method returns comes back the same, or is not cached. */
class ValuesTest extends Application {
  record Line(long id, BigDecimal price, ZonedDateTime at, Optional<String> note, Set<UUID> refs) {}

  /** No default constructor, no getters, and a field that the web's JSON hides. */
  static class User {
    final String name;
    @JsonIgnore final String passwordHash;

    User(String name, String passwordHash) {
      this.name = name;
      this.passwordHash = passwordHash;
    }
  }

  static class Admin extends User {
    Admin(String name) {
      super(name, "");
    }
  }

  static class Entity {
    private long id;
    private String added;
  }

  abstract static class Repository<T> {
    @Cacheable(cacheNames = "generic", key = "1")
    public List<T> generic(Supplier<List<T>> load) {
      return load.get();
    }
  }

  static class Values extends Repository<Line> {
    @Cacheable(cacheNames = "user", key = "#id")
    public User user(String id, Supplier<User> load) {
      return load.get();
    }

    @Cacheable(cacheNames = "entity", key = "1")
    public Entity entity(Supplier<Entity> load) {
      return load.get();
    }

    @Cacheable(cacheNames = "untyped", key = "1")
    public Map<String, Object> untyped(Supplier<Map<String, Object>> load) {
      return load.get();
    }

    @CacheEvict(cacheNames = "user", allEntries = true)
    public void clearUsers() {}
  }

  static class NoOwnErrors implements GuardCacheCustomizer {
    @Override
    public CacheOptions customize(String name, CacheOptions options) {
      return options.ownErrors(error -> false).backoff(ofMinutes(5));
    }
  }

  private static <T> T unused() {
    throw new AssertionError("it was not cached");
  }

  private Values values(String... properties) {
    return start(List.of(Values.class), properties).getBean(Values.class);
  }

  @Test
  void fieldsComeBackByTheReturnType() {
    Values values = values();
    ZonedDateTime at = ZonedDateTime.parse("2026-03-29T03:00:00.123456789+02:00[Europe/Paris]");
    List<Line> lines =
        List.of(
            new Line(1, new BigDecimal("1.10"), at, Optional.of("é"), Set.of(UUID.randomUUID())));
    assertSame(lines, values.generic(() -> lines));
    assertEquals(lines, values.generic(ValuesTest::unused));
    values.user("1", () -> new User("ann", "hash"));
    assertEquals("hash", values.user("1", ValuesTest::unused).passwordHash);
  }

  @Test
  void classThatGainedOrLostFieldMissesOnce() {
    Values values = values();
    for (String old : List.of("{\"id\":1}", "{\"id\":1,\"added\":\"\",\"gone\":1}", "junk")) {
      redis.call("SET guard:entity:1 " + old);
      Entity fresh = new Entity();
      fresh.id = 1;
      fresh.added = "filled";
      assertSame(fresh, values.entity(() -> fresh));
      assertEquals("filled", values.entity(ValuesTest::unused).added);
    }
  }

  @Test
  void valueThatJsonWouldChangeIsServedButNotCached() {
    Values values = start(List.of(Values.class, NoOwnErrors.class)).getBean(Values.class);
    for (int round = 0; round < 2; round++) {
      assertInstanceOf(Admin.class, values.user("1", () -> new Admin("ann")));
      long count = round;
      assertEquals(Map.of("count", count), values.untyped(() -> Map.of("count", count)));
    }
    Values serializing = values("redis-guard.caches.untyped.format=java");
    serializing.untyped(() -> Map.of("count", 7L));
    assertEquals(Map.of("count", 7L), serializing.untyped(ValuesTest::unused));
  }

  @Test
  void cachesAreKeptApartAndCanBeUsedDirectly() {
    ApplicationContext app =
        start(List.of(Values.class), "redis-guard.caches.user.type=" + User.class.getName());
    Values values = app.getBean(Values.class);
    CacheManager caches = app.getBean(CacheManager.class);
    caches.getCache("user:roles").put("1", List.of(7L));
    redis.call("SET user:sequence 5");
    values.user("roles:1", () -> new User("ann", ""));
    assertEquals("ann", caches.getCache("user").get("roles:1", User.class).name);
    values.clearUsers();
    assertNull(caches.getCache("user").get("roles:1"));
    assertEquals(List.of(7L), caches.getCache("user:roles").get("1").get());
    assertEquals("5", redis.call("GET user:sequence"));
  }
}
