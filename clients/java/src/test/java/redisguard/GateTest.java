package redisguard;

import static java.time.Duration.ofSeconds;
import static org.junit.jupiter.api.Assertions.assertEquals;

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
