package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static redisguard.Threads.eventually;

import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A tag's invalidation reaches every primary. */
class ClusterTagTest extends TwoNodes {
  private Guard guard;
  private GuardedCache<String> orders;
  private String[] ids;

  @BeforeEach
  void start() throws IOException {
    startCluster(Server.module(), Server.module());
    guard = closing(client().localCache(100).connect());
    orders = guard.cache(ORDERS, Codec.STRING);
    ids = new String[] {idOn(low, 100), idOn(high, 100)};
    Stream.of(ids).forEach(id -> db.rows.put(id, "row"));
  }

  private static List<Long> invalidations(Server... nodes) {
    return Stream.of(nodes).map(node -> node.info("guard_tag_invalidations:")).toList();
  }

  @Test
  void everyPrimaryTakesItOnceEvenNewOneWithoutSlots() throws IOException {
    readTagged(orders, ids);
    assertEquals("[HIT row, HIT row]", readTagged(orders, ids));
    guard.invalidateTag("all");
    assertEquals("[LOADED row, LOADED row]", readTagged(orders, ids));
    Server added = addNode();
    guard.invalidateTag("all");
    assertEquals(List.of(2L, 2L, 1L), invalidations(low, high, added));
  }

  @Test
  void oneRefusalIsAnErrorAndTheOtherPrimariesStillTakeIt() {
    low.call("CONFIG SET min-replicas-to-write 1");
    assertThrows(UnavailableException.class, () -> guard.invalidateTag("all"));
    assertEquals(List.of(0L), invalidations(low));
    assertNotEquals(List.of(0L), invalidations(high));
    low.call("CONFIG SET min-replicas-to-write 0");
    eventually("the retry lands", () -> invalidations(low).equals(List.of(1L)));
  }

  @Test
  void deadPrimaryIsAnErrorUntilItsReplicaTakesOver() throws IOException {
    Server replica = addNode();
    String lowId = low.call("CLUSTER MYID");
    replica.call("CLUSTER REPLICATE " + lowId);
    replica.awaitInStepWith(low);
    readTagged(orders, ids);
    replica.awaitInStepWith(low);
    low.kill();
    assertThrows(UnavailableException.class, () -> guard.invalidateTag("all"));

    Stream.of(high, replica).forEach(node -> node.call("CONFIG SET cluster-node-timeout 2000"));
    replica.call("CLUSTER FAILOVER TAKEOVER");
    eventually(
        "it goes through",
        () -> {
          try {
            guard.invalidateTag("all");
            return true;
          } catch (UnavailableException e) {
            return false;
          }
        });
    assertEquals("[LOADED row, LOADED row]", readTagged(orders, ids));
  }
}
