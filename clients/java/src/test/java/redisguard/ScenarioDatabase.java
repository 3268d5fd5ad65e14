package redisguard;

import java.io.IOException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;

/** The rows of a scenario, which loads, probes and scans read. */
final class ScenarioDatabase {
  static final String OWN_ERROR = "no such order";

  final Map<String, String> rows = new ConcurrentHashMap<>();
  final Map<String, Integer> counts = new ConcurrentHashMap<>();
  volatile String broken = "";
  private volatile CountDownLatch gate = new CountDownLatch(0);

  /** Reads the rows first, so that a query that is held up returns old values. */
  Map<String, String> query(String kind, Collection<String> ids) throws Exception {
    final Map<String, String> found = new HashMap<>();
    ids.forEach(id -> found.compute(id, (same, none) -> rows.get(id)));
    final CountDownLatch held = gate;
    counts.merge("rows", kind.equals("load") ? ids.size() : 0, Integer::sum);
    counts.merge(kind + "s", 1, Integer::sum);
    held.await();
    if (broken.equals(kind)) {
      throw new IOException("disk on fire");
    }
    if (broken.equals("own") && kind.equals("load")) {
      throw new IllegalStateException(OWN_ERROR);
    }
    return found;
  }

  Stream<String> scan() throws Exception {
    return query("scan", List.copyOf(rows.keySet())).keySet().stream();
  }

  void hold() {
    gate = new CountDownLatch(1);
  }

  void resume() {
    gate.countDown();
  }
}
