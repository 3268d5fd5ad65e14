package redisguard.commands;

import static java.time.Duration.ofMinutes;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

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
  private final boolean confirms;
  private volatile Deadline lacksOptions = Deadline.after(Duration.ZERO);

  public ReadCommands(
      Connections connections,
      KeySpace keys,
      Duration lease,
      BooleanSupplier trustsFilter,
      boolean confirms) {
    this.connections = connections;
    this.keys = keys;
    this.lease = lease;
    this.trustsFilter = trustsFilter;
    this.confirms = confirms;
  }

  /**
   * Never blocks on the server.
   *
   * @param isAdmitted its ABSENT was not confirmed, and its caller has been counted once already
   */
  public CompletableFuture<Answer> read(String id, ReadOptions read, boolean isAdmitted) {
    Get get = new Get(id, read, isAdmitted, null, connections::send);
    return get.send()
        .exceptionallyCompose(
            error ->
                Errors.refusesWrites(error)
                    ? readOnly(id, read).thenCompose(get::checkBeforeLoad)
                    : failedFuture(error));
  }

  /** Empty if the caller should ask again. */
  public Optional<Answer> awaitFill(
      String id, ReadOptions read, boolean isAdmitted, Deadline deadline) {
    return connections.block(
        deadline,
        (connection, wait) ->
            new Get(id, read, isAdmitted, wait, get -> get.sendOn(connection)).send());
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

  /** False while the filter may lack real ids. */
  public boolean trustsFilter() {
    return trustsFilter.getAsBoolean();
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
    private final boolean isAdmitted;
    private final Duration wait;
    private final Function<Request, CompletableFuture<List<Object>>> connection;
    private boolean hasOptions = lacksOptions.hasPassed();

    Get(
        String id,
        ReadOptions read,
        boolean isAdmitted,
        Duration wait,
        Function<Request, CompletableFuture<List<Object>>> connection) {
      this.id = id;
      this.read = read;
      this.isAdmitted = isAdmitted;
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

    private boolean isGated() {
      return !isAdmitted && keys.filterName() != null && trustsFilter();
    }

    /** For a read that the server did not gate. */
    CompletableFuture<Answer> checkBeforeLoad(Answer answer) {
      if (!answer.isMiss() || !isGated()) {
        return completedFuture(answer);
      }
      return Gate.of(connections, keys, id)
          .thenApply(
              gate -> {
                // A server that refuses writes takes no marks, so there is none to wait for.
                boolean isInVain = confirms && gate.markAge() > 0 && answer.token() == null;
                if (!gate.isAbsent() || isInVain) {
                  return answer;
                }
                release(id, answer);
                return Answer.absent(gate.markAge());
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
        return finish(start()).thenApply(Answer::parse).thenCompose(this::checkBeforeLoad);
      }
      // A waiter has just been told that nothing is cached.
      if (wait != null) {
        return throughGate();
      }
      return finish(start().option("GATE", "UNCHECKED"))
          .thenCompose(
              first ->
                  first.size() > 1 && Request.text(first).equals("UNCHECKED")
                      ? throughGate()
                      : completedFuture(Answer.parse(first)));
    }

    /** The key's node cannot know the age of the filter's mark. */
    private CompletableFuture<Answer> throughGate() {
      return Gate.of(connections, keys, id)
          .thenCompose(
              gate ->
                  finish(start().option("GATE", gate.word()))
                      .thenApply(Answer::parse)
                      .thenApply(
                          it -> it.status() == Status.ABSENT ? Answer.absent(gate.markAge()) : it));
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
              .option("CALLER", isAdmitted ? null : read.caller()));
    }
  }
}
