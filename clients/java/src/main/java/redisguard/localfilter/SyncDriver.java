package redisguard.localfilter;

import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofNanos;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeoutException;
import redisguard.UnavailableException;
import redisguard.commands.Sync;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.ModuleVersion;

/** Decides when one shard syncs: one at a time, paced, and only for a reader. */
final class SyncDriver {
  private static final Duration RETRY = ofSeconds(1);
  private static final Duration RETRY_AFTER_ERROR = ofMinutes(1);
  private static final double CHUNK_BYTES = 256 * 1024;
  private static final CompletableFuture<Void> NO_WAIT = completedFuture(null);

  final ShardCopy copy;
  private final LocalFilter owner;
  private final Connections connections;
  private final SyncThread thread;
  private final String filter;

  /** Null unless the last sync was current and gating. */
  private volatile Snapshot current;

  /** A sync is scheduled or in flight. */
  private volatile boolean isBusy;

  /** A read has come since the last copy began. Without one, no further copy is fetched. */
  private volatile boolean isWanted;

  private volatile Deadline nextSend = Deadline.after(Duration.ZERO);

  // Guarded by this.
  private Round inFlight;
  private CompletableFuture<Void> next;
  private boolean isClosed;

  /** A sync that has been sent. Its future is completed whatever comes of it. */
  private record Round(long sentAt, long losses, boolean isChunk, CompletableFuture<Void> end) {}

  /** What a reply leaves to do. */
  private record Step(Snapshot current, Duration pause, boolean needsChunk) {
    static Step retryAfter(Duration pause) {
      return new Step(null, pause, false);
    }
  }

  SyncDriver(LocalFilter owner, Connections connections, SyncThread thread, String filter) {
    this.owner = owner;
    this.connections = connections;
    this.thread = thread;
    this.filter = filter;
    copy = new ShardCopy(owner.shardMaxBytes());
  }

  /** Null unless the copy is current. */
  Snapshot current() {
    Snapshot snapshot = current;
    return snapshot != null && snapshot.losses() == connections.losses() ? snapshot : null;
  }

  /** Asks for a current copy in the background. */
  void want() {
    if (!isWanted) {
      isWanted = true;
    }
    if (!isBusy && nextSend.hasPassed()) {
      synchronized (this) {
        // A sync may have ended since the caller looked.
        if (current() == null && nextSend.hasPassed()) {
          schedule(copy.isPartial());
        }
      }
    }
  }

  /** Ends once a sync that was sent after that moment is applied, or the copy is not current. */
  synchronized CompletableFuture<Void> syncAfter(long moment) {
    Snapshot snapshot = current();
    if (snapshot == null || snapshot.isLaterThan(moment)) {
      return NO_WAIT;
    }
    if (inFlight != null && inFlight.sentAt - moment > 0) {
      return inFlight.end;
    }
    if (next == null) {
      next = new CompletableFuture<>();
      isWanted = true;
      schedule(false);
    }
    return next;
  }

  private void schedule(boolean isChunk) {
    if (!isBusy && !isClosed) {
      isBusy = true;
      Runnable send = () -> send(isChunk);
      thread.at(nextSend, isChunk ? () -> thread.requestChunk(send) : send);
    }
  }

  private void send(boolean isChunk) {
    Round round;
    synchronized (this) {
      // The time is taken first: the server may run the sync at any moment from here on.
      var end = next == null ? new CompletableFuture<Void>() : next;
      round = new Round(System.nanoTime(), connections.losses(), isChunk, end);
      inFlight = round;
      next = null;
    }
    // Composed, so that a connection that throws is a failed sync like any other.
    NO_WAIT
        .thenCompose(none -> owner.send(filter, copy.cursor()))
        .orTimeout(connections.timeout.toNanos(), NANOSECONDS)
        .whenCompleteAsync((reply, error) -> finish(round, take(round, reply, error)), thread);
  }

  private Step take(Round round, List<Object> reply, Throwable error) {
    if (error != null) {
      return fail(error instanceof CompletionException ? error.getCause() : error);
    }
    try {
      return apply(round, new Sync(reply));
    } catch (RuntimeException | OutOfMemoryError e) {
      return fail(e);
    }
  }

  private Step apply(Round round, Sync sync) {
    if (sync.state().equals("none")) {
      return giveUp(sync.reason());
    }
    if (!copy.hasRoomFor(sync)) {
      return giveUp("too large");
    }
    return switch (sync.state()) {
      case "new" -> begin(sync);
      case "partial" -> {
        copy.extend(sync);
        yield new Step(null, Duration.ZERO, true);
      }
      case "current" -> {
        Snapshot snapshot = copy.complete(sync, round.sentAt, round.losses);
        yield snapshot.isGating()
            ? new Step(snapshot, Duration.ZERO, false)
            : Step.retryAfter(RETRY);
      }
      default -> throw Sync.malformed("state");
    };
  }

  /** The pause keeps the clients that lost their copies together from fetching together. */
  private Step begin(Sync sync) {
    // Nobody waits for the allocation, and nothing of ours keeps the old bits alive during it.
    release();
    copy.begin(sync);
    double longest = owner.interval().toNanos() * (copy.bytes() / CHUNK_BYTES);
    Duration pause = ofNanos((long) (longest * ThreadLocalRandom.current().nextDouble()));
    Step step = new Step(null, pause, isWanted);
    isWanted = false;
    return step;
  }

  private Step giveUp(String reason) {
    copy.drop();
    if (!reason.equals("not gating")) {
      owner.warnOnce(reason);
    }
    return Step.retryAfter(RETRY);
  }

  /** In an outage the bits stay, to tell likely rows from a flood. */
  private Step fail(Throwable error) {
    if (error instanceof UnavailableException
        || error instanceof TimeoutException
        || error instanceof ModuleVersion.TooOld) {
      return Step.retryAfter(RETRY);
    }
    copy.drop();
    owner.warnOnce(String.valueOf(error.getMessage()).replace(filter, owner.name()));
    return Step.retryAfter(RETRY_AFTER_ERROR);
  }

  private void finish(Round round, Step step) {
    synchronized (this) {
      Deadline paced = new Deadline(round.sentAt).plus(owner.interval());
      nextSend = step.pause.compareTo(paced.left()) > 0 ? Deadline.after(step.pause) : paced;
      current = isClosed ? null : step.current;
      if (current() == null) {
        release();
      }
      inFlight = null;
      isBusy = false;
      if (step.needsChunk || next != null) {
        schedule(step.needsChunk);
      }
    }
    round.end.complete(null);
    if (round.isChunk) {
      thread.endChunk();
    }
  }

  /** Sends every waiter to the server. */
  private synchronized void release() {
    current = null;
    if (inFlight != null) {
      inFlight.end.complete(null);
    }
    if (next != null) {
      next.complete(null);
      next = null;
    }
  }

  /** Call once the sync thread has stopped. */
  synchronized void close() {
    isClosed = true;
    release();
    copy.drop();
  }
}
