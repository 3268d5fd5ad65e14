package redisguard;

import static java.time.Duration.ofDays;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;

import io.micrometer.core.instrument.MeterRegistry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.service.connection.ConnectionDetails;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.cache.support.NoOpCacheManager;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import redisguard.boot.GuardCacheCustomizer;

class ConfigurationTest extends Application {
  static class Source {
    @Bean
    GuardCacheCustomizer filterSource() {
      return (name, options) ->
          options.hasFilter()
              ? options.filterSource(SMALL, ofDays(1), () -> Stream.of(1))
              : options;
    }
  }

  private Cache orders(ApplicationContext app) {
    return app.getBean(CacheManager.class).getCache("order");
  }

  private void assertReaches(Server server, String... properties) {
    server.call("FLUSHALL");
    Cache orders = orders(start(List.of(), properties));
    assertEquals("one", orders.get("1", () -> "one"));
    assertTrue(server.call("INFO keyspace").contains("keys=1"));
  }

  @Test
  void connectsByUrlCredentialsSentinelAndCluster() throws IOException {
    Server locked = server("user app on >secret ~* &* +@all");
    String port = "spring.data.redis.port=" + locked.port;
    String user = "spring.data.redis.username=app";
    assertReaches(
        locked, port, user, "spring.data.redis.password=secret", "spring.data.redis.database=3");
    assertTrue(locked.call("CLIENT LIST").matches("(?s).*db=3 [^\n]*user=app.*"));
    assertReaches(locked, "spring.data.redis.url=redis://app:secret@127.0.0.1:" + locked.port);
    assertFailsWith("WRONGPASS", port, user, "spring.data.redis.password=wrong");

    Server sentinel =
        closing(Server.sentinel(dir, "sentinel monitor m 127.0.0.1 " + locked.port + " 1"));
    assertReaches(
        locked,
        "spring.data.redis.sentinel.master=m",
        "spring.data.redis.sentinel.nodes=127.0.0.1:" + sentinel.port);

    Server node = server("cluster-enabled yes\ncluster-port " + Server.freePort());
    node.call("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually("the cluster is up", () -> node.call("CLUSTER INFO").contains("cluster_state:ok"));
    String nodes = "spring.data.redis.cluster.nodes=127.0.0.1:" + node.port;
    assertReaches(node, nodes);
    assertFailsWith("WRONGPASS", nodes, user, "spring.data.redis.password=wrong");
  }

  /** As Boot's own, which Testcontainers and Docker Compose implement. */
  public interface RedisConnectionDetails extends ConnectionDetails {
    default String getUsername() {
      return null;
    }

    default String getPassword() {
      return null;
    }

    default Object getSentinel() {
      return null;
    }

    default Object getCluster() {
      return null;
    }

    Standalone getStandalone();
  }

  /** One server. */
  public record Standalone(String getHost, int getPort, int getDatabase) {}

  static class Container {
    @Bean
    RedisConnectionDetails details(Environment settings) {
      return () -> new Standalone("127.0.0.1", settings.getProperty("port", Integer.class), 2);
    }
  }

  @Test
  void connectsWhereServiceConnectionSays() throws IOException {
    Server other = server("");
    orders(start(List.of(Container.class), "port=" + other.port)).put("1", "one");
    assertTrue(other.call("INFO keyspace").contains("db2:keys="));
  }

  @Test
  void connectsWithSslBundle() throws Exception {
    int port = Server.freePort();
    Server secure = server(Server.tlsConfig(dir, port));
    assertReaches(
        secure,
        "spring.data.redis.port=" + port,
        "spring.data.redis.ssl.bundle=redis",
        "spring.ssl.bundle.pem.redis.truststore.certificate=file:" + dir.resolve("cert.pem"),
        "spring.ssl.bundle.pem.redis.keystore.certificate=file:" + dir.resolve("cert.pem"),
        "spring.ssl.bundle.pem.redis.keystore.private-key=file:" + dir.resolve("key.pem"));
  }

  @Test
  void startsWhileRedisIsDownAndReportsIt() throws IOException {
    redis.kill();
    ApplicationContext app = start(List.of());
    // Its class differs by release.
    Object indicator = app.getBean("redisGuardHealthIndicator");
    Supplier<String> health =
        () -> new SpelExpressionParser().parseExpression("'' + health()").getValue(indicator) + "";
    assertEquals("one", orders(app).get("1", () -> "one"));
    orders(app).evict("1");
    assertEquals("DEGRADED {droppedWrites=0, pendingWrites=1}", health.get());
    MeterRegistry meters = app.getBean(MeterRegistry.class);
    assertEquals(1, meters.get("redis.guard.outage").gauge().value());
    assertEquals(1, meters.get("redis.guard.loads").tag("cache", "order").functionTimer().count());
    assertEquals(
        1, meters.get("redis.guard.reads").tag("outcome", "loaded").functionCounter().count());
    redis.start();
    eventually("it is back", () -> health.get().equals("UP {droppedWrites=0, pendingWrites=0}"));
  }

  @Test
  void springDatasSettingsCarryOverAndFilterIsBuiltAtStart() {
    ApplicationContext app =
        start(
            List.of(Source.class),
            "spring.cache.type=redis",
            "spring.cache.redis.key-prefix=shop:",
            "spring.cache.redis.time-to-live=2h",
            "redis-guard.caches.order.filter=orders");
    eventually("the filter gates", () -> redis.call("GUARD.BFCHECK orders 9").equals("0"));
    orders(app).get(1, () -> "one");
    assertTrue(Long.parseLong(redis.call("TTL shop:guard:order:1")) > 7000);
    assertInstanceOf(
        NoOpCacheManager.class,
        start(List.of(), "spring.cache.type=none").getBean(CacheManager.class));
  }

  @Test
  void absentFromMarkedFilterIsConfirmedUnlessThatIsOff() {
    redis.call("GUARD.BFRESERVE orders 0.000001 100 TOKEN t");
    redis.call("GUARD.BFCOMMIT orders t");
    redis.call("GUARD.BFMARK orders 1 TRUST 36500d");
    String filter = "redis-guard.caches.order.filter=orders";
    Cache believing = orders(start(List.of(), filter, "redis-guard.confirmations=0"));
    assertNull(believing.get(9, () -> "new"));
    ApplicationContext app =
        start(
            List.of(), filter, "redis-guard.confirm-wait=20ms", "redis-guard.confirm-interval=1h");
    assertEquals("new", orders(app).get(9, () -> "new"));
    MeterRegistry meters = app.getBean(MeterRegistry.class);
    assertEquals(1, meters.get("redis.guard.unconfirmed").functionCounter().count());
    assertFailsWith("confirmWait must be at least 1 ms", "redis-guard.confirm-wait=0");
    assertFailsWith("confirmInterval must be at least 1 ms", "redis-guard.confirm-interval=0");
  }

  @Test
  void movingInstanceCachesNothingAndEvictsForBothSides() {
    Cache moved = orders(start(List.of()));
    Cache moving = orders(start(List.of(), "redis-guard.moving=true"));
    redis.call("MSET order::1 theirs order::2 theirs order::a,b theirs");
    moved.get("1", () -> "old");
    assertEquals("new", moving.get("1", () -> "new"));
    moving.evict("1");
    assertEquals("new", moved.get("1", () -> "new"));
    assertEquals("0 1", redis.call("EXISTS order::1") + " " + redis.call("EXISTS order::2"));
    moving.evict(List.of("a", "b"));
    assertEquals("0", redis.call("EXISTS order::a,b"));
  }

  @Test
  void mistakesStopTheStartAndAreNamed() {
    assertFailsWith("ttl must be at most 100 years", "redis-guard.caches.order.ttl=40000d");
    assertFailsWith("jitter needs a ttl", "redis-guard.defaults.jitter=1s");
    assertFailsWith("cannot have a prefix or a filter", "redis-guard.defaults.filter=all");
  }

  @Test
  void methodThatHangsHoldsUpNobodyPastLoadTimeout() {
    Cache orders =
        orders(
            start(
                List.of(),
                "redis-guard.defaults.lease=300ms",
                "redis-guard.caches.order.load-timeout=600ms"));
    db.hold();
    final var hung = Threads.inThread(() -> orders.get("1", () -> db.load("1")));
    db.awaitQueries(1);
    eventually(
        "its lease is over", () -> redis.call("GUARD.GET_RO guard:order:1").startsWith("MISS"));
    assertEquals("next", orders.get("1", () -> "next"));
    db.resume();
    assertEquals("one", Threads.join(hung));
    assertFailsWith("loadTimeout must be at least 1 ms", "redis-guard.defaults.load-timeout=0");
  }

  /** Each Spring Boot brings its own Lettuce, which would send the call again. */
  @Test
  void throttleWhoseConnectionDropsIsNotSentAgain() {
    Guard guard = start(List.of()).getBean(Guard.class);
    redis.call("CLIENT PAUSE 60000 WRITE");
    final var cut =
        Threads.inThread(
            () ->
                assertThrows(
                    UnavailableException.class, () -> guard.throttle("rate:a", 5, ofDays(1))));
    redis.awaitBlocked(1);
    redis.call("CLIENT KILL TYPE normal");
    redis.call("CLIENT UNPAUSE");
    Threads.join(cut);
    Threads.awaitAnswer(guard);
    assertEquals(4, guard.throttle("rate:a", 5, ofDays(1)).remaining());
  }

  @Test
  void editorsAreToldOfTheProperties() throws IOException {
    String metadata =
        Files.readString(Path.of("target/classes/META-INF/spring-configuration-metadata.json"));
    assertTrue(metadata.contains("\"redis-guard.defaults.null-ttl\""));
    assertTrue(metadata.contains("How long a missing row is cached."));
  }

  private void assertFailsWith(String text, String... properties) {
    Throwable error = assertThrows(RuntimeException.class, () -> start(List.of(), properties));
    assertTrue(error.getMessage().contains(text), error.getMessage());
  }
}
