package redisguard;

import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;

import java.time.Duration;
import java.util.function.Consumer;

/** One cache's names and times. A time that is not set comes from the server's policy. */
public final class CacheOptions implements Cloneable {
  private final String prefix;
  private String filter;
  private int shards;
  Duration ttl;
  Duration jitter;
  Object stale;
  Duration early;
  Duration nullTtl;
  Duration lease;
  Duration settle;
  Duration maxWait = ofSeconds(5);
  Duration backoff = ofSeconds(1);

  private CacheOptions(String prefix) {
    Checks.that(!prefix.isEmpty(), "prefix must not be empty");
    this.prefix = prefix;
  }

  /** Options for the keys that start with this prefix. Each other method returns a changed copy. */
  public static CacheOptions prefix(String prefix) {
    return new CacheOptions(prefix);
  }

  /** Turns away the ids that this filter does not know. */
  public CacheOptions filter(String name) {
    Checks.that(!name.isEmpty(), "filter must not be empty");
    return with(copy -> copy.filter = name);
  }

  /** Spreads the keys and the filter over that many hash tags, for a cluster. */
  public CacheOptions shards(int count) {
    Checks.positive("shards", count);
    return with(copy -> copy.shards = count);
  }

  /** How long a value is fresh, with the policy's jitter. */
  public CacheOptions ttl(Duration fresh) {
    return with(copy -> copy.ttl = Checks.positive("ttl", fresh));
  }

  /** How long a value is fresh, and the most that is added at random. */
  public CacheOptions ttl(Duration fresh, Duration spread) {
    return ttl(fresh).with(copy -> copy.jitter = Checks.notNegative("jitter", spread));
  }

  /** How much longer a value is served while it is refreshed in the background. */
  public CacheOptions stale(Duration window) {
    return with(copy -> copy.stale = Checks.notNegative("stale", window));
  }

  public CacheOptions staleForever() {
    return with(copy -> copy.stale = "FOREVER");
  }

  /** Refreshes a value that is read this close to the end of its freshness. */
  public CacheOptions early(Duration window) {
    return with(copy -> copy.early = Checks.notNegative("early", window));
  }

  /** How long "no such row" is cached. */
  public CacheOptions nullTtl(Duration time) {
    Checks.atMost("nullTtl", Checks.positive("nullTtl", time), ofMinutes(5));
    return with(copy -> copy.nullTtl = time);
  }

  /** How long a dead loader holds up the others. A live one renews its lease. */
  public CacheOptions lease(Duration length) {
    Checks.atMost("lease", Checks.positive("lease", length), Duration.ofHours(1));
    return with(copy -> copy.lease = length);
  }

  /** For loaders on a lagging replica: what is filled this soon after a change expires then. */
  public CacheOptions settle(Duration window) {
    return with(copy -> copy.settle = Checks.positive("settle", window));
  }

  /** How long a read waits for another caller's load before it is BUSY. */
  public CacheOptions maxWait(Duration time) {
    return with(copy -> copy.maxWait = Checks.notNegative("maxWait", time));
  }

  /** How long nobody loads a key after its loader threw. Zero lets the next reader try at once. */
  public CacheOptions backoff(Duration time) {
    return with(copy -> copy.backoff = Checks.atMost("backoff", time, ofMinutes(5)));
  }

  KeySpace keys() {
    return new KeySpace(prefix, filter, shards);
  }

  private CacheOptions with(Consumer<CacheOptions> change) {
    try {
      CacheOptions copy = (CacheOptions) clone();
      change.accept(copy);
      return copy;
    } catch (CloneNotSupportedException e) {
      throw new AssertionError(e);
    }
  }
}
