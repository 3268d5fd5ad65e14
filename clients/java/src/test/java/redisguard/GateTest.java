package redisguard;

import static java.time.Duration.ofSeconds;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A filter in another slot than its keys. */
class GateTest extends TwoNodes {
  private GuardedCache<String> orders;

  @BeforeEach
  void start() throws IOException {
    startCluster(Server.module(), Server.module());
    orders = cache(client(), FILTERED);
    ids(0, 100).forEach(id -> db.rows.put(id, "row"));
    rebuild(orders);
  }

  private List<Long> totals(String... labels) {
    return Stream.of(labels).map(label -> low.info(label) + high.info(label)).toList();
  }

  @Test
  void bogusIdsTakeNoLeaseAndNoBudgetAndHitIsOneCommand() {
    Stream.of(low, high).forEach(node -> node.setPolicy("{'node_loads_per_second':100}"));
    List<String> ids = Stream.concat(ids(1000, 3000).stream(), ids(0, 100).stream()).toList();
    orders
        .getMany(ids, db::loadMany)
        .forEach(
            (id, outcome) ->
                assertEquals(db.rows.containsKey(id) ? "LOADED row" : "ABSENT", "" + outcome));
    assertEquals(
        List.of(2100L, 2000L, 100L, 0L),
        totals("guard_reads:", "guard_absent:", "guard_loads:", "guard_limited:"));

    Stream.of(low, high).forEach(node -> node.call("CONFIG RESETSTAT"));
    assertEquals("HIT row", read(orders, "7"));
    assertEquals(
        List.of(1L, 0L), totals("cmdstat_guard.get:calls=", "cmdstat_guard.bfcheck:calls="));
  }

  @Test
  void auditFindsTheRowThatTheFilterLacks() {
    high.setPolicy("{'gate_audit':1}");
    String id = idOn(high, 500);
    db.rows.put(id, "unlisted");
    assertEquals("LOADED unlisted", read(orders, id));
    assertEquals(1, high.info("guard_false_absent:"));
  }

  @Test
  void readerWaitsOnTheServerForAnothersLoad() {
    String id = idOn(high, 0);
    String token = high.call("GUARD.GET order:" + id + " LEASE 1h", 2);
    var waiter = inThread(() -> read(orders, id));
    high.awaitBlocked(1);
    high.call("GUARD.SETJITTER order:" + id + " theirs TOKEN " + token);
    assertEquals("HIT theirs", join(waiter));
  }

  @Test
  void gateIsOpenWhileTheFiltersNodeIsSilent() throws Exception {
    high.call("CONFIG SET cluster-node-timeout 600000");
    var impatient = cache(client().timeout(ofSeconds(4)), FILTERED);
    low.signal("STOP");
    awaitRead(impatient, idOn(high, 0), "HIT row");
    low.signal("CONT");
    assertEquals(List.of(1L), totals("guard_fills:"));
    assertEquals(high.info("guard_loads:"), high.info("guard_gate_open:"));
  }
}
