package redisguard.loading;

import java.time.Duration;
import java.util.Objects;
import redisguard.CacheOptions;
import redisguard.Outcome;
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

  /** Null unless the local cache has an answer that this cache may serve. */
  public Outcome<byte[]> kept(String id) {
    return servable(client.local().get(keys().key(id)));
  }

  Outcome<byte[]> keptForOutage(String id) {
    return servable(client.local().getInOutage(keys().key(id)));
  }

  /** With a copy of the filter, no ABSENT may be older than its read. */
  boolean needsOwnAnswer(Status status) {
    return localFilter != null && status == Status.ABSENT;
  }

  private Outcome<byte[]> servable(Outcome<byte[]> kept) {
    return kept == null || needsOwnAnswer(kept.status()) ? null : kept;
  }

  /** How long a load may hold up the other callers in this process. */
  Duration loadTimeout() {
    return Objects.requireNonNullElse(settings().loadTimeout, USUAL_LOAD_TIMEOUT);
  }

  CacheOptions.Settings settings() {
    return writes.settings();
  }

  public KeySpace keys() {
    return writes.keys();
  }
}
