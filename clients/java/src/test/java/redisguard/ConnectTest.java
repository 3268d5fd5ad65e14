package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.eventually;

import io.lettuce.core.SslOptions;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class ConnectTest extends Fixture {
  @Test
  void sentinelFailoverIsFollowed() throws Exception {
    Server primary = server("");
    Server replica = server("replicaof 127.0.0.1 " + primary.port);
    replica.awaitInStepWith(primary);
    Server sentinel =
        closing(
            Server.sentinel(
                dir,
                "sentinel monitor guard 127.0.0.1 "
                    + primary.port
                    + " 1\n"
                    + "sentinel down-after-milliseconds guard 1500\n"
                    + "sentinel failover-timeout guard 5000"));
    eventually(
        "Sentinel sees the replica",
        () -> sentinel.call("SENTINEL REPLICAS guard").contains("master-link-status ok"));
    String url = "redis-sentinel://127.0.0.1:" + sentinel.port + "#guard";
    Guard guard = closing(patient(url).localCache(100).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    readTagged(orders, "3");
    guard.invalidateTag("all");
    assertEquals("[LOADED three]", readTagged(orders, "3"));
    warm(orders, "1", primary);
    replica.awaitInStepWith(primary);

    primary.kill();
    awaitRead(orders, "2", "HIT two");
    assertEquals("two", replica.call("GET order:2"));
    warm(orders, "1", replica);
    replica.call("SET order:1 changed");
    awaitRead(orders, "1", "HIT changed");
  }

  @Test
  void credentialsAreUsedAndRefusalsNamed() throws IOException {
    Server redis =
        server(
            "user app on >secret ~order:* +@all\nuser blind on >secret ~* +@all -client|tracking");
    String address = "@127.0.0.1:" + redis.port;
    Guard guard = closing(patient("redis://app:secret" + address).connect());
    assertEquals("LOADED one", read(guard.cache(ORDERS, Codec.STRING), "1"));
    assertFailsWith(
        "NOPERM", () -> read(guard.cache(CacheOptions.prefix("other:"), Codec.STRING), "1"));
    assertFailsWith("WRONGPASS", () -> patient("redis://app:wrong" + address).connect());
    assertFailsWith(
        "NOPERM", () -> patient("redis://blind:secret" + address).localCache(1).connect());
  }

  @Test
  void tlsVerifiesTheServerAndShowsClientCertificate() throws Exception {
    Path cert = dir.resolve("cert.pem");
    Path key = dir.resolve("key.pem");
    int port = Server.freePort();
    server(Server.tlsConfig(dir, port));
    String url = "rediss://127.0.0.1:" + port;
    SslOptions ssl =
        SslOptions.builder()
            .trustManager(cert.toFile())
            .keyManager(cert.toFile(), key.toFile(), null)
            .build();
    var orders = cache(patient(url).ssl(ssl).localCache(100), ORDERS);
    assertEquals("LOADED one", read(orders, "1"));
    assertEquals("HIT one", read(orders, "1"));
    assertFailsWith("certification path", () -> patient(url).connect());
  }

  @Test
  void missingModuleOrServerIsNamed() throws IOException {
    Server bare = closing(Server.withoutModule(dir, ""));
    assertFailsWith("has not loaded the guard module", () -> patient(bare.url()).connect());
    bare.kill();
    assertFailsWith("" + bare.port, () -> Guard.connect(bare.url()));
    assertEquals(0, db.queries.get());
  }

  private static void assertFailsWith(String text, Runnable call) {
    String message = assertThrows(GuardException.class, call::run).getMessage();
    assertTrue(message.contains(text), message);
  }
}
