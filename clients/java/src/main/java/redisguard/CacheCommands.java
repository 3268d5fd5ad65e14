package redisguard;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static redisguard.Request.isOne;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/** One cache's commands, with the fallbacks for moving slots and servers that refuse writes. */
final class CacheCommands {
  /** How long a module that lacked GATE is taken to lack it. It may be upgraded meanwhile. */
  private static final Duration GATE_RETRY = Duration.ofMinutes(1);

  private final Connections connections;
  private final CacheOptions options;
  private final KeySpace keys;
  private volatile Deadline lacksGate = Deadline.after(Duration.ZERO);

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
                    ? readOnly(id, read).thenCompose(answer -> checkBeforeLoad(id, answer))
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
    // CALLER goes last: Redis takes the word after a caller named "filter" for a key.
    Function<Request, CompletableFuture<List<Object>>> finish =
        get ->
            send.apply(
                get.option("WAIT", wait)
                    .option("LEASE", options.lease)
                    .flag("FRESH", read.fresh())
                    .option("CALLER", read.caller()));
    Supplier<Request> get = () -> Request.guard("GET", keys.key(id));
    return togetherOrApart(
        id,
        () -> finish.apply(withFilter(get.get(), id)).thenApply(Answer::parse),
        () -> getApart(id, wait != null, gate -> finish.apply(get.get().option("GATE", gate))));
  }

  /** Reads a key whose filter must be asked by itself. A null gate leaves GATE out. */
  private CompletableFuture<Answer> getApart(
      String id, boolean isWaiting, Function<String, CompletableFuture<List<Object>>> get) {
    Supplier<CompletableFuture<Answer>> withoutGate =
        () ->
            get.apply(null)
                .thenApply(Answer::parse)
                .thenCompose(answer -> checkBeforeLoad(id, answer));
    if (!lacksGate.hasPassed()) {
      return withoutGate.get();
    }
    Supplier<CompletableFuture<List<Object>>> checked = () -> gateOf(id).thenCompose(get);
    // A waiter has just been told that nothing is cached.
    CompletableFuture<List<Object>> reply =
        isWaiting
            ? checked.get()
            : get.apply("UNCHECKED")
                .thenCompose(
                    first ->
                        Request.text(first).equals("UNCHECKED")
                            ? checked.get()
                            : completedFuture(first));
    return reply
        .thenApply(Answer::parse)
        .exceptionallyCompose(
            error -> {
              if (!Errors.isUnknownOption(error)) {
                return failedFuture(error);
              }
              lacksGate = Deadline.after(GATE_RETRY);
              return withoutGate.get();
            });
  }

  /** Like the server's own gate, it fails open, and in time for the read to go on. */
  private CompletableFuture<String> gateOf(String id) {
    return connections
        .send(check(id).add("GATE"))
        .thenApply(Request::text)
        .exceptionallyCompose(
            error ->
                // During an upgrade the filter's node may still lack GATE.
                Errors.code(error).equals("ERR")
                    ? connections.send(check(id)).thenApply(r -> isOne(r) ? "MAYBE" : "ABSENT")
                    : failedFuture(error))
        .orTimeout(connections.timeout.toNanos() / 2, NANOSECONDS)
        .exceptionally(error -> "OPEN");
  }

  private Request check(String id) {
    return Request.guard("BFCHECK", keys.filter(id)).add(id);
  }

  /** For a read that the server did not gate. It too fails open. */
  private CompletableFuture<Answer> checkBeforeLoad(String id, Answer answer) {
    if (!answer.isMiss() || keys.filterName() == null) {
      return completedFuture(answer);
    }
    return connections
        .send(check(id))
        .handle(
            (reply, error) -> {
              if (error != null || isOne(reply)) {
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
  CompletableFuture<Boolean> fill(String id, Tagged<byte[]> row, byte[] token) {
    Request request =
        row.value() == null
            ? Request.guard("SETNULL", keys.key(id)).add(options.nullTtl)
            : Request.guard("SETJITTER", keys.key(id))
                .add(row.value())
                .add(options.ttl)
                .add(options.jitter)
                .option("STALE", options.stale)
                .option("EARLY", options.early);
    request.option("TOKEN", token);
    if (!row.tags().isEmpty()) {
      request.option("TAGS", row.tags().size());
      row.tags().forEach(request::add);
    }
    return connections.send(request).thenApply(reply -> reply.get(0) != null);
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
