package redisguard.commands;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.concurrent.CompletableFuture;
import redisguard.connection.Connections;
import redisguard.connection.Request;

/**
 * What a filter says of an id when it is asked by itself. The server counts nothing for that.
 *
 * @param word as GUARD.GET's GATE takes it
 * @param isByMark a marked filter lacks the id
 */
record Gate(String word, boolean isByMark) {
  /** Like the server's own gate, it fails open, and in time for the read to go on. */
  static CompletableFuture<Gate> of(
      Connections connections, String filter, String id, String after) {
    return connections
        .send(Request.guard("BFCHECK", filter).add(id).add("AGE").option("AFTER", after))
        .thenApply(reply -> new Gate(Request.text(reply), (Long) reply.get(1) > 0))
        .orTimeout(connections.timeout.toNanos() / 2, NANOSECONDS)
        .exceptionally(error -> new Gate("OPEN", false));
  }
}
