package redisguard.commands;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import redisguard.connection.Connections;
import redisguard.connection.Request;

/** A lease that this process holds, renewed every third of its length. */
public final class Lease {
  private final Connections connections;
  private final String key;
  private final byte[] token;
  private final Duration length;
  private final Duration limit;
  private final Future<?> renewals;

  /** No renewal takes a lease past the limit. Null leaves that to the server's policy. */
  public Lease(Connections connections, String key, byte[] token, Duration length, Duration limit) {
    this.connections = connections;
    this.key = key;
    this.token = token;
    this.length = length;
    this.limit = limit;
    renewals = connections.chores.tick(length.dividedBy(3), this::renew);
  }

  public byte[] token() {
    return token;
  }

  /** A renewal that fails is not final: the next may arrive in time. */
  private void renew() {
    connections
        .send(Request.guard("RENEW", key).add(token).add(length).option("LIMIT", limit))
        .thenAccept(
            reply -> {
              if (!Request.isOne(reply)) {
                stopRenewing();
              }
            });
  }

  public void stopRenewing() {
    renewals.cancel(false);
  }

  /** False if the token no longer held. */
  public CompletableFuture<Boolean> release() {
    stopRenewing();
    return connections.send(unlock()).thenApply(Request::isOne);
  }

  /** Reports a failed load. The breaker counts all reports under one batch name as one failure. */
  public CompletableFuture<?> fail(Duration backoff, String batch) {
    stopRenewing();
    return connections.send(unlock().option("BACKOFF", backoff).option("BATCH", batch));
  }

  private Request unlock() {
    return Request.guard("UNLOCK", key).add(token);
  }
}
