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
 * @param confirms whether this client confirms an ABSENT from a marked filter
 */
public record ReadCommands(
    Connections connections, KeySpace keys, Duration lease, boolean confirms) {
  /** The same reads with a lease that keeps nobody waiting, though its token can fill. */
  public ReadCommands passing() {
    return new ReadCommands(connections, keys, ofMillis(1), confirms);
  }

  /**
   * Never blocks on the server.
   *
   * @param isAdmitted its ABSENT was not confirmed, and its caller has been counted once already
   */
  public CompletableFuture<Answer> read(String id, ReadOptions read, boolean isAdmitted) {
    return ask(
            id, isAdmitted, false, gate -> connections.send(get(id, read, isAdmitted, gate, null)))
        .exceptionallyCompose(
            error ->
                Errors.refusesWrites(error) ? readOnly(id, read, isAdmitted) : failedFuture(error));
  }

  /** Empty if the caller should ask again. */
  public Optional<Answer> awaitFill(
      String id, ReadOptions read, boolean isAdmitted, Deadline deadline) {
    return connections.block(
        deadline,
        (connection, wait) ->
            ask(
                id,
                isAdmitted,
                true,
                gate -> get(id, read, isAdmitted, gate, wait).sendOn(connection)));
  }

  /** What the key holds. It takes no lease, and does not ask the filter. */
  public CompletableFuture<Answer> peek(String id) {
    return readOnly(id, ReadOptions.DEFAULT, true);
  }

  /** Gives back the answer's lease, if it has one. */
  public void release(String id, Answer answer) {
    if (answer.token() != null) {
      connections.send(Request.guard("UNLOCK", keys.key(id)).add(answer.token()));
    }
  }

  /** A server that refuses writes takes no fill and no mark, so there is none to wait for. */
  private CompletableFuture<Answer> readOnly(String id, ReadOptions read, boolean isAdmitted) {
    return ask(id, isAdmitted, false, gate -> connections.send(start("GET_RO", id, read, gate)))
        .thenApply(
            it ->
                it.status() == Status.BUSY || confirms && it.hasMarkAge()
                    ? Answer.UNGUARDED_MISS
                    : it);
  }

  /** Sends a read with these words about its filter. */
  private interface Sender {
    CompletableFuture<List<Object>> send(String... gate);
  }

  private CompletableFuture<Answer> ask(
      String id, boolean isAdmitted, boolean isWaiter, Sender sender) {
    if (isAdmitted || keys.filterName() == null) {
      return sender.send().thenApply(Answer::parse);
    }
    return Slots.togetherOrApart(
        connections,
        keys,
        id,
        () -> sender.send("FILTER", keys.filter(id), id).thenApply(Answer::parse),
        // A waiter has just been told that nothing is cached.
        () -> isWaiter ? throughGate(id, sender) : cachedOrThroughGate(id, sender));
  }

  private CompletableFuture<Answer> cachedOrThroughGate(String id, Sender sender) {
    return sender
        .send("GATE", "UNCHECKED")
        .thenCompose(
            first ->
                first.size() > 1 && Request.text(first).equals("UNCHECKED")
                    ? throughGate(id, sender)
                    : completedFuture(Answer.parse(first)));
  }

  /** The key's node cannot know the age of the filter's mark. */
  private CompletableFuture<Answer> throughGate(String id, Sender sender) {
    return Gate.of(connections, keys, id)
        .thenCompose(
            gate ->
                sender
                    .send("GATE", gate.word())
                    .thenApply(Answer::parse)
                    .thenApply(
                        it -> it.status() == Status.ABSENT ? Answer.absent(gate.markAge()) : it));
  }

  /** CALLER goes last: Redis takes the word after a caller named "filter" for a key. */
  private Request get(
      String id, ReadOptions read, boolean isAdmitted, String[] gate, Duration wait) {
    return start("GET", id, read, gate)
        .option("WAIT", wait)
        .option("LEASE", lease)
        .option("CALLER", isAdmitted ? null : read.caller());
  }

  private Request start(String verb, String id, ReadOptions read, String[] gate) {
    Request request = Request.guard(verb, keys.key(id));
    for (String word : gate) {
      request.add(word);
    }
    return request.flag("FRESH", read.fresh()).flag("BRIEF", !connections.isTracking());
  }
}
