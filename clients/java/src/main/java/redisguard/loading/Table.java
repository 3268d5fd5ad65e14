package redisguard.loading;

import static java.time.Duration.ofMillis;

import java.time.Duration;
import java.util.function.Predicate;
import redisguard.Outcome;
import redisguard.Probe;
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
    Client client,
    ReadCommands reads,
    ReadCommands passingReads,
    WriteCommands writes,
    LocalFilter localFilter,
    Rules rules,
    Tally tally) {

  /** The lease of {@code passingReads}. It keeps nobody waiting, yet its token can fill. */
  public static final Duration PASSING_LEASE = ofMillis(1);

  /**
   * How a cache loads.
   *
   * @param probe null without one
   */
  public record Rules(
      Duration maxWait,
      Duration backoff,
      Predicate<Throwable> isOwnError,
      Probe probe,
      boolean refreshesInline) {}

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

  KeySpace keys() {
    return writes.keys();
  }
}
