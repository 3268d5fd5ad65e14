package redisguard.commands;

import static java.time.Duration.ofMillis;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import redisguard.ReadOptions;
import redisguard.Status;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/**
 * One cache's reads, also with a filter in another slot, or when the server refuses writes.
 *
 * @param lease null for the policy's
 * @param confirms whether "no such row" needs a barrier where there is one
 */
public record ReadCommands(
    Connections connections, KeySpace keys, Duration lease, boolean confirms, Followed followed) {
  /**
   * One id's read.
   *
   * @param after what its barrier gave; null until it has waited for one
   */
  public record Ask(String id, ReadOptions options, String after) {
    /** A read that only repeats another has had its caller checked and counted. */
    private String caller() {
      return after != null && options.maxStaleness() == null ? null : options.caller();
    }
  }

  /** The same reads with a lease that keeps nobody waiting, though its token can fill. */
  public ReadCommands passing() {
    return new ReadCommands(connections, keys, ofMillis(1), confirms, followed);
  }

  /** Whether a reply has shown that "no such row" takes a barrier here. */
  public boolean isKnownToConfirm() {
    return confirms && followed.isCertain();
  }

  /** Never blocks on the server. */
  public CompletableFuture<Answer> read(Ask ask) {
    return send(ask, false, gate -> connections.send(get(ask, gate, null)))
        .exceptionallyCompose(
            error -> Errors.refusesWrites(error) ? readOnly(ask) : failedFuture(error));
  }

  /** Empty if the caller should ask again. */
  public Optional<Answer> awaitFill(Ask ask, Deadline deadline) {
    return connections.block(
        deadline,
        (connection, wait) -> send(ask, true, gate -> get(ask, gate, wait).sendOn(connection)));
  }

  /** What the key holds. It takes no lease, does not ask the filter, and passes no barrier. */
  public CompletableFuture<Answer> peek(String id) {
    Ask ask = new Ask(id, ReadOptions.DEFAULT, null);
    return connections
        .send(start("GET_RO", ask))
        .thenApply(reply -> withoutWaiting(answer(ask, reply, false)));
  }

  /** Gives back the answer's lease, if it has one. */
  public void release(String id, Answer answer) {
    if (answer.token() != null) {
      connections.send(Request.guard("UNLOCK", keys.key(id)).add(answer.token()));
    }
  }

  /** A server that refuses writes has no follower at work, so no proof holds there. */
  private CompletableFuture<Answer> readOnly(Ask refused) {
    if (refused.options.maxStaleness() != null) {
      return completedFuture(Answer.UNGUARDED_MISS);
    }
    Ask ask = new Ask(refused.id, refused.options, null);
    return send(ask, false, gate -> connections.send(start("GET_RO", ask, gate)))
        .thenApply(ReadCommands::withoutWaiting);
  }

  /** A miss, in place of a wait for a fill or a barrier. */
  private static Answer withoutWaiting(Answer answer) {
    return answer.status() == Status.BUSY ? Answer.UNGUARDED_MISS : answer;
  }

  /** Sends a read with these words about its filter. */
  private interface Sender {
    CompletableFuture<List<Object>> send(String... gate);
  }

  private CompletableFuture<Answer> send(Ask ask, boolean isWaiter, Sender sender) {
    if (keys.filterName() == null) {
      return sender.send().thenApply(reply -> answer(ask, reply, false));
    }
    return Slots.togetherOrApart(
        connections,
        keys,
        ask.id,
        () ->
            sender
                .send("FILTER", keys.filter(ask.id), ask.id)
                .thenApply(reply -> answer(ask, reply, false)),
        // A waiter has just been told that nothing is cached.
        () -> isWaiter ? throughGate(ask, sender) : cachedOrThroughGate(ask, sender));
  }

  private CompletableFuture<Answer> cachedOrThroughGate(Ask ask, Sender sender) {
    return sender
        .send("GATE", "UNCHECKED")
        .thenCompose(
            first ->
                first.size() > 1 && Request.text(first).equals("UNCHECKED")
                    ? throughGate(ask, sender)
                    : completedFuture(answer(ask, first, false)));
  }

  private CompletableFuture<Answer> throughGate(Ask ask, Sender sender) {
    return Gate.of(connections, keys.filter(ask.id), ask.id, ask.after)
        .thenCompose(
            gate ->
                sender
                    .send("GATE", gate.word())
                    .thenApply(reply -> answer(ask, reply, gate.isByMark())));
  }

  /** {@code isByMark} comes with a GATE, since the key's node cannot know it. */
  private Answer answer(Ask ask, List<Object> reply, boolean isByMark) {
    Answer answer = Answer.parse(reply);
    if (answer.value() != null) {
      return answer;
    }
    boolean isAbsent = answer.status() == Status.ABSENT;
    String barrier = followed.prefixOf(keys.key(ask.id), Answer.barrierIn(reply));
    if (barrier == null && isAbsent && (isByMark || answer.millis() > 0)) {
      barrier = keys.filter(ask.id);
    }
    followed.note(barrier != null);
    if (Request.text(reply).equals("UNCONFIRMED")) {
      return Answer.unconfirmed(barrier == null ? keys.prefix() : barrier);
    }
    boolean mustConfirm = ask.after == null && (confirms || ask.options.maxStaleness() != null);
    boolean hasNoRow = isAbsent || answer.status() == Status.NULL;
    return mustConfirm && hasNoRow && barrier != null ? Answer.unconfirmed(barrier) : answer;
  }

  /** CALLER goes last: Redis takes the word after a caller named "filter" for a key. */
  private Request get(Ask ask, String[] gate, Duration wait) {
    return start("GET", ask, gate)
        .option("WAIT", wait)
        .option("LEASE", lease)
        .option("AFTER", ask.after)
        .option("MAXSTALE", ask.options.maxStaleness())
        .option("CALLER", ask.caller());
  }

  private Request start(String verb, Ask ask, String... gate) {
    Request request = Request.guard(verb, keys.key(ask.id));
    for (String word : gate) {
      request.add(word);
    }
    return request.flag("FRESH", ask.options.fresh()).flag("BRIEF", !connections.isTracking());
  }
}
