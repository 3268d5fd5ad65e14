package redisguard;

import static java.time.Duration.ofMillis;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.PATIENCE;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

/** The application's user of docs/operations.md may do all that the client does. */
class AclTest extends Fixture {
  @Test
  void itIsEnoughUnderSentinel() throws IOException {
    useEverything("sentinel");
  }

  @Test
  void itIsEnoughInCluster() throws IOException {
    useEverything("cluster");
  }

  private void useEverything(String kind) throws IOException {
    Topology servers = closing(new Topology(dir, kind));
    Files.readAllLines(Path.of("../../docs/operations.md")).stream()
        .filter(line -> line.startsWith("ACL SETUSER app "))
        .forEach(servers::each);
    Guard guard =
        closing(servers.client("app:PASSWORD@").timeout(PATIENCE).localCache(10).connect());
    var orders = guard.cache(FILTERED, Codec.STRING);

    rebuild(orders);
    assertEquals("ABSENT", read(orders, "77"));
    assertEquals("LOADED one", read(orders, "1"));
    orders.created("77");
    orders.deleted("77");
    orders.clear();
    assertEquals("LOADED one", read(orders, "1"));
    readTagged(orders, "3");
    guard.invalidateTag("all");
    assertEquals("[LOADED three]", readTagged(orders, "3"));
    orders.get("1", ReadOptions.DEFAULT.withMaxStaleness(ofMillis(0)), db::load);
    assertEquals(1, servers.sent("guard.await"));
    assertTrue(guard.throttle("rate:a", 1, PATIENCE).allowed());
    GuardLock held = guard.lock("lock:a", PATIENCE, PATIENCE);
    assertFalse(guard.tryLock("lock:a", PATIENCE, ofMillis(200)).isPresent());
    held.close();

    servers.each("CLIENT LIST").forEach(list -> assertTrue(list.contains("user=app"), list));
  }
}
