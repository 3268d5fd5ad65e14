package redisguard.commands;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import redisguard.connection.Connections;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** Removes a cache's values by a SCAN, and leaves whatever else has its prefix. */
public final class Sweep {
  private static final int BATCH = 1000;

  /** More than any lock's token. */
  private static final int START_BYTES = 64;

  private final Connections connections;
  private final List<CompletableFuture<?>> replies = new ArrayList<>();

  private Sweep(Connections connections) {
    this.connections = connections;
  }

  /** Spares the keys of other caches whose prefixes begin with this one's. */
  public static void clear(Connections connections, String prefix, Collection<String> others) {
    List<String> longer =
        others.stream().filter(it -> it.startsWith(prefix) && !it.equals(prefix)).toList();
    Sweep sweep = new Sweep(connections);
    connections.scan(
        prefix,
        key -> {
          if (longer.stream().noneMatch(key::startsWith)) {
            sweep.removeIfValue(key);
          }
        });
    sweep.finishBatch();
  }

  private void removeIfValue(String key) {
    Request remove = Request.guard("INVALIDATE", key);
    replies.add(
        isValue(key).thenCompose(is -> is ? connections.send(remove) : completedFuture(null)));
    if (replies.size() == BATCH) {
      finishBatch();
    }
  }

  private CompletableFuture<Boolean> isValue(String key) {
    return connections
        .send(new Request("GETRANGE").key(key).add(0).add(START_BYTES))
        .thenApply(start -> !Locks.isLock(key, Request.text(start)))
        .exceptionallyCompose(
            error ->
                Errors.code(error).equals("WRONGTYPE")
                    ? connections
                        .send(new Request("TYPE").key(key))
                        // A lease may have been filled since the first look.
                        .thenApply(type -> Request.text(type).matches("guard-ent|string"))
                    : failedFuture(error));
  }

  private void finishBatch() {
    replies.forEach(connections::await);
    replies.clear();
  }
}
