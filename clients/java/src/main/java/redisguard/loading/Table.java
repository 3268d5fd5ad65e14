package redisguard.loading;

import java.time.Duration;
import java.util.Objects;
import redisguard.CacheOptions;
import redisguard.LoadException;
import redisguard.Outcome;
import redisguard.ReadOptions;
import redisguard.Status;
import redisguard.commands.KeySpace;
import redisguard.commands.ReadCommands;
import redisguard.commands.WriteCommands;
import redisguard.localfilter.LocalFilter;

/**
 * One cache, as its reads and loads see it.
 *
 * @param localFilter null without one
 */
public record Table(
    Client client, ReadCommands reads, WriteCommands writes, LocalFilter localFilter, Tally tally) {
  private static final Duration USUAL_LOAD_TIMEOUT = Duration.ofSeconds(30);

  /** The read's options, with the cache's maxStaleness if it has none of its own. */
  public ReadOptions complete(ReadOptions read) {
    if (read.maxStaleness() != null) {
      settings().checkMaxStaleness(read.maxStaleness());
      return read;
    }
    return hasMaxStaleness() ? read.withMaxStaleness(settings().maxStaleness) : read;
  }

  public boolean hasMaxStaleness() {
    return settings().maxStaleness != null;
  }

  /** Null unless the local cache has an answer that this cache may serve. */
  public Kept kept(String id) {
    Kept kept = client.local().get(keys().key(id));
    return kept == null || needsOwnAnswer(kept.status) ? null : kept;
  }

  Outcome<byte[]> keptForOutage(String id) {
    Outcome<byte[]> kept = client.local().getInOutage(keys().key(id));
    return kept == null || needsOwnAnswer(kept.status()) ? null : kept;
  }

  /** Whether "no such row" is good only for a read that began before it was found. */
  boolean doubtsAbsence() {
    return reads.confirms() && reads.followed().isPossible();
  }

  /** Whether such an answer may not be older than its read. A filter's copy promises that too. */
  boolean needsOwnAnswer(Status status) {
    return status == Status.ABSENT && (localFilter != null || doubtsAbsence())
        || status == Status.NULL && doubtsAbsence();
  }

  boolean isOwnError(Throwable error) {
    return error instanceof LoadException && settings().isOwnError.test(error.getCause());
  }

  /** How long a load may hold up the other callers in this process. */
  Duration loadTimeout() {
    return Objects.requireNonNullElse(settings().loadTimeout, USUAL_LOAD_TIMEOUT);
  }

  public CacheOptions.Settings settings() {
    return writes.settings();
  }

  public KeySpace keys() {
    return writes.keys();
  }
}
