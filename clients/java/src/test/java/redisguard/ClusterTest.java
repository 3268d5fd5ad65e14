package redisguard;

import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import redisguard.commands.KeySpace;

class ClusterTest extends TwoNodes {
  private static final CacheOptions SHARDED = FILTERED.shards(8);

  @BeforeEach
  void start() throws IOException {
    startCluster(Server.module(), Server.module());
  }

  /** Adds rows, and returns ids that share one shard on the given node. */
  private List<String> idsOn(Server node) {
    KeySpace keys = KeySpace.of(SHARDED.settings());
    int shard =
        IntStream.range(0, 8)
            .filter(tag -> slot("" + tag) < 8192 == (node == low))
            .findFirst()
            .orElseThrow();
    List<String> ids =
        IntStream.range(100, 1000)
            .mapToObj(id -> "" + id)
            .filter(id -> KeySpace.shardOf(id, keys.shards()) == shard)
            .limit(4)
            .toList();
    ids.subList(0, 2).forEach(id -> db.rows.put(id, "row"));
    return ids;
  }

  @Test
  void readsWaitsLocksAndTrackingWorkOnEveryNode() {
    Guard guard = closing(client().localCache(100).connect());
    var orders = guard.cache(SHARDED, Codec.STRING);
    for (Server node : List.of(low, high)) {
      List<String> ids = idsOn(node);
      rebuild(orders);
      assertEquals(
          "[LOADED row, LOADED row, ABSENT, ABSENT]",
          orders.getMany(ids, db::loadMany).values().toString());
      String key = KeySpace.of(SHARDED.settings()).key(ids.get(0));
      warm(orders, ids.get(0), low, high);
      node.call("SET " + key + " changed");
      awaitRead(orders, ids.get(0), "HIT changed");
      node.call("CLIENT KILL TYPE normal");
      node.call("SET " + key + " again");
      awaitRead(orders, ids.get(0), "HIT again");

      GuardLock lock = guard.lock(key + ":lock", ofMinutes(1), Duration.ZERO);
      var waiter = inThread(() -> guard.lock(key + ":lock", ofMinutes(1), Threads.PATIENCE));
      node.awaitBlocked(1);
      lock.close();
      join(waiter).close();
    }
    orders.clear();
    assertEquals("", low.call("KEYS order:*") + high.call("KEYS order:*"));

    String url = low.url();
    var error =
        assertThrows(
            GuardException.class, () -> read(cache(patient(url), SHARDED), idsOn(high).get(0)));
    assertTrue(error.getMessage().contains("Guard.cluster"), error.getMessage());
  }

  @Test
  void unshardedKeysAreGatedFromAnotherSlot() {
    var orders = cache(client(), FILTERED);
    rebuild(orders);
    assertEquals("LOADED one", read(orders, "1"));
    assertEquals("ABSENT", read(orders, "9"));
    db.rows.put("9", "new");
    orders.created("9");
    assertEquals("LOADED new", read(orders, "9"));
  }

  @Test
  void readsAndWritesGoOnWhileSlotMigrates() {
    var orders = cache(client(), SHARDED);
    List<String> ids = idsOn(low);
    rebuild(orders);
    read(orders, ids.get(0));
    String filter = KeySpace.of(SHARDED.settings()).filter(ids.get(0));
    int slot = slot(filter);
    String target = high.call("CLUSTER MYID");
    high.call("CLUSTER SETSLOT " + slot + " IMPORTING " + low.call("CLUSTER MYID"));
    low.call("CLUSTER SETSLOT " + slot + " MIGRATING " + target);

    assertEquals("LOADED row", read(orders, ids.get(1)));
    assertEquals("HIT row", read(orders, ids.get(1)));
    assertEquals("ABSENT", read(orders, ids.get(3)));
    db.rows.put(ids.get(2), "new");
    orders.created(ids.get(2));
    assertTrue(low.info("errorstat_TRYAGAIN:count=") + high.info("errorstat_TRYAGAIN:count=") > 0);

    for (String key : low.call("CLUSTER GETKEYSINSLOT " + slot + " 100").split(" ")) {
      low.call("MIGRATE 127.0.0.1 " + high.port + " " + key + " 0 30000");
    }
    high.call("CLUSTER SETSLOT " + slot + " NODE " + target);
    low.call("CLUSTER SETSLOT " + slot + " NODE " + target);
    assertTrue(high.call("GUARD.BFINFO " + filter).contains("state inherited"));
    high.call("GUARD.BFTRUST " + filter);
    assertEquals(
        "[HIT row, HIT row, LOADED new, ABSENT]",
        orders.getMany(ids, db::loadMany).values().toString());
  }

  @Test
  void deadNodeIsAnOutageForItsKeysAloneUntilItsReplicaTakesOver() throws IOException {
    Server replica = addNode();
    replica.call("CLUSTER REPLICATE " + low.call("CLUSTER MYID"));
    var orders = cache(client().localCache(100), SHARDED);
    String lost = idsOn(low).get(0);
    String spared = idsOn(high).get(0);
    warm(orders, lost, low, high);
    warm(orders, spared, low, high);
    replica.awaitInStepWith(low);

    low.kill();
    awaitRead(orders, lost, "STALE row");
    assertEquals("HIT row", read(orders, spared));
    replica.call("CLUSTER FAILOVER TAKEOVER");
    awaitRead(orders, lost, "HIT row");
    replica.call("SET " + KeySpace.of(SHARDED.settings()).key(lost) + " changed");
    awaitRead(orders, lost, "HIT changed");
  }
}
