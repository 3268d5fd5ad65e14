package redisguard.loading;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import redisguard.commands.Answer;
import redisguard.commands.Gate;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.localfilter.Snapshot;

/** Waits until a marked filter has caught up with the start of a read. */
public final class Confirming {
  private final Semaphore permits;
  private final boolean isOn;
  private final Duration wait;
  private final Duration interval;

  public Confirming(int permits, Duration wait, Duration interval) {
    this.permits = new Semaphore(permits);
    this.isOn = permits > 0;
    this.wait = wait;
    this.interval = interval;
  }

  public boolean isOn() {
    return isOn;
  }

  /** ABSENT as of a mark, which may be older than the read. */
  boolean doubts(Answer answer) {
    return isOn && answer.hasMarkAge();
  }

  /**
   * Returns the ids whose ABSENT does not stand.
   *
   * @param begun by id, the {@link System#nanoTime} at which its read began
   */
  List<String> confirm(Table table, Screening screening, Map<String, Long> begun) {
    List<String> refuted = new ArrayList<>();
    if (!permits.tryAcquire()) {
      table.tally().unconfirmed.add(begun.size());
      return refuted;
    }
    try {
      Deadline deadline = Deadline.after(wait);
      Map<String, Long> open = new LinkedHashMap<>(begun);
      while (!open.isEmpty() && !deadline.hasPassed()) {
        NANOSECONDS.sleep(Math.min(interval.toNanos(), deadline.left().toNanos()));
        Map<String, Snapshot> copies = screening.syncAgain(open.keySet(), deadline);
        askOnce(table, copies, open, refuted);
      }
      refuted.addAll(open.keySet());
      return refuted;
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    } finally {
      permits.release();
    }
  }

  /** Takes the ids that are decided out of {@code open}. Redis is asked for those with no copy. */
  private static void askOnce(
      Table table, Map<String, Snapshot> copies, Map<String, Long> open, List<String> refuted) {
    Connections connections = table.client().connections();
    // Before the requests, so that their time on the way counts against the mark.
    long now = System.nanoTime();
    Map<String, CompletableFuture<Gate>> replies = new LinkedHashMap<>();
    for (String id : open.keySet()) {
      Snapshot copy = copies.get(id);
      replies.put(
          id,
          copy == null ? Gate.of(connections, table.keys(), id) : completedFuture(copy.gate(id)));
    }
    replies.forEach(
        (id, reply) -> {
          Gate gate = connections.await(reply);
          long askedAt = copies.containsKey(id) ? copies.get(id).sentAt() : now;
          if (!gate.isAbsent()) {
            refuted.add(id);
            open.remove(id);
          } else if (gate.markAge() < NANOSECONDS.toMillis(askedAt - open.get(id))) {
            open.remove(id);
          }
        });
  }
}
