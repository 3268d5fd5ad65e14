package redisguard.commands;

import java.util.List;
import redisguard.GuardException;
import redisguard.connection.Connections;
import redisguard.connection.Request;

/** Removes a cache's values by a SCAN, and leaves whatever else has its prefix. */
public final class Sweep {
  private Sweep() {}

  /** Spares the keys of other caches whose prefixes begin with this one's. */
  public static void clear(Connections connections, KeySpace cache, List<KeySpace> known) {
    // While one primary is down, each retry would otherwise empty the others again.
    connections.callEveryPrimary(() -> new Request("PING"));
    sweep(connections, cache, known);
    for (KeySpace neighbour : cache.neighbours()) {
      try {
        sweep(connections, neighbour, known);
      } catch (GuardException e) {
        if (!cache.excuses(e)) {
          throw e;
        }
      }
    }
  }

  private static void sweep(Connections connections, KeySpace keys, List<KeySpace> known) {
    List<String> longer =
        known.stream()
            .map(other -> other.ofVersion(keys.version()).prefix())
            .filter(other -> other.length() > keys.prefix().length())
            .toList();
    connections.scan(
        keys.prefix(),
        page ->
            connections.callAll(
                page.filter(key -> longer.stream().noneMatch(key::startsWith))
                    .map(key -> Request.guard("INVALIDATE", key).add("CACHED"))));
  }
}
