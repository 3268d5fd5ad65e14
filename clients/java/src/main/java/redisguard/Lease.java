package redisguard;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** A lease or a lock that this process holds, renewed every third of its length. */
final class Lease {
  private final Connections connections;
  private final String key;
  private final byte[] token;
  private final Duration length;
  private final Future<?> renewals;
  private volatile Deadline heldUntil;

  Lease(Guard guard, String key, byte[] token, Duration length) {
    this.connections = guard.connections;
    this.key = key;
    this.token = token;
    this.length = length;
    heldUntil = Deadline.after(length);
    long period = length.toNanos() / 3;
    renewals = guard.timer.scheduleWithFixedDelay(this::renew, period, period, NANOSECONDS);
  }

  byte[] token() {
    return token;
  }

  /** A renewal that fails is not final: the next may arrive in time. */
  void renew() {
    Deadline extended = Deadline.after(length);
    connections
        .send(Request.guard("RENEW", key).add(token).add(length))
        .thenAccept(
            reply -> heldUntil = Request.isOne(reply) ? extended : Deadline.after(Duration.ZERO));
  }

  boolean isHeld() {
    return !renewals.isCancelled() && !heldUntil.hasPassed();
  }

  void stopRenewing() {
    renewals.cancel(false);
  }

  /** False if the token no longer held. */
  CompletableFuture<Boolean> release() {
    stopRenewing();
    return connections.send(unlock()).thenApply(Request::isOne);
  }

  /** Reports a failed load. The breaker counts all reports under one batch name as one failure. */
  void fail(Duration backoff, String batch) {
    stopRenewing();
    connections
        .send(unlock().option("BACKOFF", backoff).option("BATCH", batch))
        .whenComplete(
            (reply, error) -> {
              if (error != null && Errors.isUnknownOption(error)) {
                connections.send(unlock().option("BACKOFF", backoff));
              }
            });
  }

  private Request unlock() {
    return Request.guard("UNLOCK", key).add(token);
  }
}
