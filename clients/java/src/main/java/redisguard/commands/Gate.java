package redisguard.commands;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.concurrent.CompletableFuture;
import redisguard.connection.Connections;
import redisguard.connection.Request;

/**
 * What a filter says of an id when it is asked by itself. The server counts nothing for that.
 *
 * @param word as GUARD.GET's GATE takes it
 * @param markAge in milliseconds; zero unless a marked filter lacks the id
 */
public record Gate(String word, long markAge) {
  /** Like the server's own gate, it fails open, and in time for the read to go on. */
  public static CompletableFuture<Gate> of(Connections connections, KeySpace keys, String id) {
    return connections
        .send(Request.guard("BFCHECK", keys.filter(id)).add(id).add("AGE"))
        .thenApply(reply -> new Gate(Request.text(reply), (Long) reply.get(1)))
        .orTimeout(connections.timeout.toNanos() / 2, NANOSECONDS)
        .exceptionally(error -> new Gate("OPEN", 0));
  }

  public boolean isAbsent() {
    return word.equals("ABSENT");
  }
}
