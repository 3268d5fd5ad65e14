package redisguard.loading;

import static java.time.Duration.ofMillis;

import java.time.Duration;
import java.util.function.Predicate;
import redisguard.Probe;
import redisguard.commands.KeySpace;
import redisguard.commands.ReadCommands;
import redisguard.commands.WriteCommands;

/** One cache, as its reads and loads see it. */
public record Table(
    Client client,
    ReadCommands reads,
    ReadCommands passingReads,
    WriteCommands writes,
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

  KeySpace keys() {
    return writes.keys();
  }
}
