package redisguard.commands;

import static java.time.Duration.ofMinutes;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static redisguard.connection.Request.isOne;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import redisguard.ReadOptions;
import redisguard.Status;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** One cache's reads, with fallbacks for moving slots, refused writes and older modules. */
public final class ReadCommands {
  /** How long a module that lacked BRIEF and GATE is taken to lack them. It may be upgraded. */
  private static final Duration OPTIONS_RETRY = ofMinutes(1);

  private final Connections connections;
  private final KeySpace keys;
  private final Duration lease;
  private final BooleanSupplier trustsFilter;
  private volatile Deadline lacksOptions = Deadline.after(Duration.ZERO);

  public ReadCommands(
      Connections connections, KeySpace keys, Duration lease, BooleanSupplier trustsFilter) {
    this.connections = connections;
    this.keys = keys;
    this.lease = lease;
    this.trustsFilter = trustsFilter;
  }

  /** Never blocks on the server. */
  public CompletableFuture<Answer> read(String id, ReadOptions read) {
    return new Get(id, read, null, connections::send)
        .send()
        .exceptionallyCompose(
            error ->
                Errors.refusesWrites(error)
                    ? readOnly(id, read).thenCompose(answer -> checkBeforeLoad(id, answer))
                    : failedFuture(error));
  }

  /** Empty if the caller should ask again. */
  public Optional<Answer> awaitFill(String id, ReadOptions read, Deadline deadline) {
    return connections.block(
        deadline,
        (connection, wait) -> new Get(id, read, wait, get -> get.sendOn(connection)).send());
  }

  public CompletableFuture<Answer> readOnly(String id, ReadOptions read) {
    return connections
        .send(Request.guard("GET_RO", keys.key(id)))
        .thenApply(Answer::parse)
        .thenApply(
            answer ->
                answer.status() == Status.BUSY || answer.status() == Status.STALE && read.fresh()
                    ? Answer.UNGUARDED_MISS
                    : answer);
  }

  private boolean isGated() {
    return keys.filterName() != null && trustsFilter.getAsBoolean();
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
    if (!answer.isMiss() || !isGated()) {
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
  public void release(String id, Answer answer) {
    if (answer.token() != null) {
      connections.send(Request.guard("UNLOCK", keys.key(id)).add(answer.token()));
    }
  }

  /** One read, which may take several commands. */
  private final class Get {
    private final String id;
    private final ReadOptions read;
    private final Duration wait;
    private final Function<Request, CompletableFuture<List<Object>>> connection;
    private boolean hasOptions = lacksOptions.hasPassed();

    Get(
        String id,
        ReadOptions read,
        Duration wait,
        Function<Request, CompletableFuture<List<Object>>> connection) {
      this.id = id;
      this.read = read;
      this.wait = wait;
      this.connection = connection;
    }

    CompletableFuture<Answer> send() {
      return attempt()
          .exceptionallyCompose(
              error -> {
                if (!Errors.isUnknownOption(error)) {
                  return failedFuture(error);
                }
                lacksOptions = Deadline.after(OPTIONS_RETRY);
                hasOptions = false;
                return attempt();
              });
    }

    private CompletableFuture<Answer> attempt() {
      if (!isGated()) {
        return finish(start()).thenApply(Answer::parse);
      }
      return Slots.togetherOrApart(
          connections,
          keys,
          id,
          () -> finish(start().add("FILTER").add(keys.filter(id)).add(id)).thenApply(Answer::parse),
          this::apart);
    }

    /** Reads a key whose filter must be asked by itself. */
    private CompletableFuture<Answer> apart() {
      if (!hasOptions) {
        return finish(start())
            .thenApply(Answer::parse)
            .thenCompose(answer -> checkBeforeLoad(id, answer));
      }
      // A waiter has just been told that nothing is cached.
      if (wait != null) {
        return throughGate().thenApply(Answer::parse);
      }
      return finish(start().option("GATE", "UNCHECKED"))
          .thenCompose(
              first ->
                  first.size() > 1 && Request.text(first).equals("UNCHECKED")
                      ? throughGate()
                      : completedFuture(first))
          .thenApply(Answer::parse);
    }

    private CompletableFuture<List<Object>> throughGate() {
      return gateOf(id).thenCompose(gate -> finish(start().option("GATE", gate)));
    }

    private Request start() {
      return Request.guard("GET", keys.key(id));
    }

    /** CALLER goes last: Redis takes the word after a caller named "filter" for a key. */
    private CompletableFuture<List<Object>> finish(Request get) {
      return connection.apply(
          get.option("WAIT", wait)
              .option("LEASE", lease)
              .flag("FRESH", read.fresh())
              .flag("BRIEF", hasOptions && !connections.isTracking())
              .option("CALLER", read.caller()));
    }
  }
}
