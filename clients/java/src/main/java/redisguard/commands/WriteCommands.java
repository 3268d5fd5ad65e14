package redisguard.commands;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static java.util.stream.Collectors.joining;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import redisguard.CacheOptions;
import redisguard.Tagged;
import redisguard.connection.Connections;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** One cache's writes. Those that announce a change reach the neighbouring versions too. */
public record WriteCommands(
    Connections connections, KeySpace keys, CacheOptions.Settings settings) {
  /** Stores a value, or a null marker. False if the token no longer holds. */
  public CompletableFuture<Boolean> fill(String id, Tagged<byte[]> row, byte[] token) {
    Request request = row.value() == null ? setNull(id, row.ttl()) : set(id, row);
    request.option("TOKEN", token);
    if (!row.tags().isEmpty()) {
      request.option("TAGS", row.tags().size());
      row.tags().forEach(request::add);
    }
    return connections.send(request).thenApply(reply -> reply.get(0) != null);
  }

  private Request setNull(String id, Duration ttl) {
    return Request.guard("SETNULL", keys.key(id))
        .add(
            ttl == null
                ? settings.nullTtl
                : Collections.min(List.of(ttl, CacheOptions.LONGEST_NULL_TTL)));
  }

  private Request set(String id, Tagged<byte[]> row) {
    return Request.guard("SETJITTER", keys.key(id))
        .add(row.value())
        .add(row.ttl() == null ? settings.ttl : row.ttl())
        .add(settings.jitter)
        .option("STALE", settings.stale)
        .option("EARLY", settings.early);
  }

  /** Stores a row with no token, and tells the filter first. */
  public CompletableFuture<Void> put(String id, byte[] value) {
    boolean isNewId = value != null && keys.filterName() != null;
    return andNeighbours(
        id,
        null,
        (isNewId ? invalidateHere(id, null, null) : completedFuture(List.of()))
            .thenCompose(added -> fill(id, Tagged.of(value), null)));
  }

  public String checkpoint() {
    return connections.askPrimaries(() -> new Request("GUARD.CHECKPOINT")).stream()
        .map(Request::text)
        .collect(joining(","));
  }

  /**
   * As put, but the row outlasts a settle window, which only Redis's own deletion ends.
   *
   * @param checkpoint null to store it whatever others have written
   */
  public CompletableFuture<Void> replace(String id, byte[] value, String checkpoint) {
    return connections
        .send(new Request("UNLINK").key(keys.key(id)))
        .thenCompose(gone -> checkpoint == null ? put(id, value) : putSince(id, value, checkpoint));
  }

  private CompletableFuture<Void> putSince(String id, byte[] value, String checkpoint) {
    Request set = value == null ? setNull(id, null) : set(id, Tagged.of(value));
    // KEEPVALUE tells the filter, and does not count as another write.
    return withAdd(id, () -> Request.guard("INVALIDATE", keys.key(id)).add("KEEPVALUE"))
        .thenCompose(added -> connections.send(set.option("SINCE", checkpoint)))
        .thenCompose(
            // Of two writers, nobody knows which committed last.
            reply ->
                reply.get(0) == null
                    ? invalidate(id, null)
                    : andNeighbours(id, null, completedFuture(null)));
  }

  public CompletableFuture<Void> invalidate(String id, Duration soft) {
    return andNeighbours(id, soft, invalidateHere(id, soft, settings.settle));
  }

  /** Removes a value though its row has not changed. */
  public CompletableFuture<List<Object>> discard(String id) {
    return connections.send(invalidation(keys, id, null, null));
  }

  public CompletableFuture<Void> markDeleted(String id) {
    return andNeighbours(
        id,
        null,
        connections
            .send(Request.guard("SETNULL", keys.key(id)).add("DELETED"))
            .exceptionallyCompose(
                // A full server has no room for a marker, but the old value must still go.
                error -> Errors.code(error).equals("OOM") ? discard(id) : failedFuture(error)));
  }

  /** Opens the gate of a filter that lacks adds of ours, and makes its rebuild due. */
  public void reportLostAdds() {
    connections.callAll(
        keys.filters().stream().map(it -> Request.guard("BFSUSPEND", it).add("LOST")));
  }

  private CompletableFuture<List<Object>> invalidateHere(
      String id, Duration soft, Duration settle) {
    return withAdd(id, () -> invalidation(keys, id, soft, settle));
  }

  /** Sends an INVALIDATE, and adds the id to the filter if there is one. */
  private CompletableFuture<List<Object>> withAdd(String id, Supplier<Request> invalidate) {
    if (keys.filterName() == null) {
      return connections.send(invalidate.get());
    }
    String filter = keys.filter(id);
    return Slots.togetherOrApart(
        connections,
        keys,
        id,
        () -> connections.send(invalidate.get().add("FILTER").add(filter).add(id)),
        () ->
            connections
                .send(Request.guard("BFADD", filter).add(id))
                .thenCombine(connections.send(invalidate.get()), (added, held) -> held));
  }

  private CompletableFuture<Void> andNeighbours(
      String id, Duration soft, CompletableFuture<?> own) {
    CompletableFuture<Void> all = CompletableFuture.allOf(own);
    for (KeySpace other : keys.neighbours()) {
      CompletableFuture<?> told =
          connections
              .send(invalidation(other, id, soft, settings.settle).add("CACHED"))
              .exceptionallyCompose(
                  error -> keys.excuses(error) ? completedFuture(null) : failedFuture(error));
      all = CompletableFuture.allOf(all, told);
    }
    return all;
  }

  private static Request invalidation(KeySpace keys, String id, Duration soft, Duration settle) {
    return Request.guard("INVALIDATE", keys.key(id)).option("SOFT", soft).option("SETTLE", settle);
  }
}
