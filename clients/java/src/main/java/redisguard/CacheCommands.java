package redisguard;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/** One cache's commands, with the fallbacks for moving slots and servers that refuse writes. */
final class CacheCommands {
  private final Connections connections;
  private final CacheOptions options;
  private final KeySpace keys;

  CacheCommands(Connections connections, CacheOptions options) {
    this.connections = connections;
    this.options = options;
    this.keys = options.keys();
  }

  CompletableFuture<Answer> read(String id, ReadOptions read) {
    return get(id, read, null, connections::send)
        .exceptionallyCompose(
            error ->
                Errors.refusesWrites(error)
                    ? readOnly(id, read).thenCompose(answer -> gate(id, answer))
                    : failedFuture(error));
  }

  /** Empty if the caller should ask again. */
  Optional<Answer> awaitFill(String id, ReadOptions read, Deadline deadline) {
    return connections.block(
        deadline, (connection, wait) -> get(id, read, wait, request -> request.sendOn(connection)));
  }

  CompletableFuture<Answer> readOnly(String id, ReadOptions read) {
    return connections
        .send(Request.guard("GET_RO", keys.key(id)))
        .thenApply(Answer::parse)
        .thenApply(
            answer ->
                answer.status() == Status.BUSY || answer.status() == Status.STALE && read.fresh()
                    ? Answer.UNGUARDED_MISS
                    : answer);
  }

  private CompletableFuture<Answer> get(
      String id,
      ReadOptions read,
      Duration wait,
      Function<Request, CompletableFuture<List<Object>>> send) {
    Supplier<Request> get =
        () ->
            Request.guard("GET", keys.key(id))
                .option("WAIT", wait)
                .option("LEASE", options.lease)
                .option("CALLER", read.caller())
                .flag("FRESH", read.fresh());
    return togetherOrApart(
        id,
        () -> send.apply(withFilter(get.get(), id)).thenApply(Answer::parse),
        () ->
            send.apply(get.get()).thenApply(Answer::parse).thenCompose(answer -> gate(id, answer)));
  }

  /** Asks the filter by itself before a load. Like the server's gate, it fails open. */
  private CompletableFuture<Answer> gate(String id, Answer answer) {
    if (!answer.isMiss() || keys.filterName() == null) {
      return completedFuture(answer);
    }
    return connections
        .send(Request.guard("BFCHECK", keys.filter(id)).add(id))
        .handle(
            (reply, error) -> {
              if (error != null || Request.isOne(reply)) {
                return answer;
              }
              release(id, answer);
              return Answer.ABSENT;
            });
  }

  /** Gives back the answer's lease, if it has one. */
  void release(String id, Answer answer) {
    if (answer.token() != null) {
      connections.send(Request.guard("UNLOCK", keys.key(id)).add(answer.token()));
    }
  }

  /** Stores a value, or a null marker for null. False if the token no longer holds. */
  CompletableFuture<Boolean> fill(String id, byte[] value, byte[] token) {
    Request request =
        value == null
            ? Request.guard("SETNULL", keys.key(id)).add(options.nullTtl)
            : Request.guard("SETJITTER", keys.key(id))
                .add(value)
                .add(options.ttl)
                .add(options.jitter)
                .option("STALE", options.stale)
                .option("EARLY", options.early);
    return connections
        .send(request.option("TOKEN", token))
        .thenApply(reply -> reply.get(0) != null);
  }

  CompletableFuture<List<Object>> invalidate(String id, Duration soft) {
    Supplier<Request> invalidate =
        () ->
            Request.guard("INVALIDATE", keys.key(id))
                .option("SOFT", soft)
                .option("SETTLE", options.settle);
    return togetherOrApart(
        id,
        () -> connections.send(withFilter(invalidate.get(), id)),
        () ->
            connections
                .send(Request.guard("BFADD", keys.filter(id)).add(id))
                .thenCombine(connections.send(invalidate.get()), (added, held) -> held));
  }

  CompletableFuture<List<Object>> markDeleted(String id) {
    String key = keys.key(id);
    return connections
        .send(Request.guard("SETNULL", key).add("DELETED"))
        .exceptionallyCompose(
            error ->
                // A full server has no room for a marker, but the old value must still go.
                Errors.code(error).equals("OOM")
                    ? connections.send(Request.guard("INVALIDATE", key))
                    : failedFuture(error));
  }

  private Request withFilter(Request request, String id) {
    return keys.filterName() == null ? request : request.add("FILTER").add(keys.filter(id)).add(id);
  }

  /** A key and its filter cannot share a command across slots, nor while their slot moves. */
  private <T> CompletableFuture<T> togetherOrApart(
      String id, Supplier<CompletableFuture<T>> together, Supplier<CompletableFuture<T>> apart) {
    if (keys.filterName() == null) {
      return together.get();
    }
    if (!connections.canShareCommand(keys.key(id), keys.filter(id))) {
      return apart.get();
    }
    return together
        .get()
        .exceptionallyCompose(
            error -> Errors.code(error).equals("TRYAGAIN") ? apart.get() : failedFuture(error));
  }
}
