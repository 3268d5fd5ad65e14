package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Stream;
import redisguard.checks.Checks;

/** One cache's names and times. A time that is not set comes from the server's policy. */
public final class CacheOptions {
  /** The server's limit. */
  public static final Duration LONGEST_NULL_TTL = ofMinutes(5);

  private static final long USUAL_COPY_BYTES = 256L << 20;

  private final Settings settings;

  /** What a filter is built from, and how often. */
  public record FilterSource(
      RebuildOptions size, Duration every, Callable<? extends Stream<?>> ids) {}

  /** Internal: what the methods of these names have set. Null or zero where they have not. */
  public static final class Settings implements Cloneable {
    public String prefix;
    public String filter;
    public int shards;
    public int version;
    public Duration ttl;
    public Duration jitter;
    public Object stale;
    public Duration early;
    public Duration nullTtl;
    public Duration lease;
    public Duration loadTimeout;
    public Duration settle;
    public Duration maxStaleness;
    public Duration maxWait = ofSeconds(5);
    public Duration backoff = ofSeconds(1);
    public Predicate<Throwable> isOwnError;
    public Probe probe;
    public boolean refreshesInline;
    public Duration localFilterMaxAge;
    public long localFilterMaxBytes =
        Math.min(USUAL_COPY_BYTES, Runtime.getRuntime().maxMemory() / 4);
    public Duration syncInterval = ofMillis(5);
    public FilterSource filterSource;
    public Tracer tracer = Tracer.NONE;

    /** For the cache's own, or a read's. */
    public void checkMaxStaleness(Duration most) {
      Checks.that(
          most == null || probe == null,
          "maxStaleness cannot hold beside a probe, since a replica lags");
    }

    private Settings copy() {
      try {
        return (Settings) clone();
      } catch (CloneNotSupportedException e) {
        throw new AssertionError(e);
      }
    }
  }

  private CacheOptions(Settings settings) {
    this.settings = settings;
  }

  /** Options for the keys that start with this prefix. Each other method returns a changed copy. */
  public static CacheOptions prefix(String prefix) {
    Checks.that(!prefix.isEmpty(), "prefix must not be empty");
    return new CacheOptions(new Settings()).with(copy -> copy.prefix = prefix);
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
    return with(copy -> copy.ttl = Checks.positiveStorable("ttl", fresh));
  }

  /** How long a value is fresh, and the most that is added at random. */
  public CacheOptions ttl(Duration fresh, Duration spread) {
    return ttl(fresh).with(copy -> copy.jitter = Checks.storable("jitter", spread));
  }

  /** How much longer a value is served while it is refreshed in the background. */
  public CacheOptions stale(Duration window) {
    return with(copy -> copy.stale = Checks.storable("stale", window));
  }

  public CacheOptions staleForever() {
    return with(copy -> copy.stale = "FOREVER");
  }

  /** Refreshes a value that is read this close to the end of its freshness. */
  public CacheOptions early(Duration window) {
    return with(copy -> copy.early = Checks.storable("early", window));
  }

  /** How long "no such row" is cached. */
  public CacheOptions nullTtl(Duration time) {
    Checks.atMost("nullTtl", Checks.positive("nullTtl", time), LONGEST_NULL_TTL);
    return with(copy -> copy.nullTtl = time);
  }

  /** How long a dead loader holds up the others. A live one renews its lease. */
  public CacheOptions lease(Duration length) {
    Checks.atMost("lease", Checks.positive("lease", length), Duration.ofHours(1));
    return with(copy -> copy.lease = length);
  }

  /**
   * How long a load may hold up other callers. It is not cancelled. If this is not set, it is 30 s
   * in this process, and the policy's time for the others.
   */
  public CacheOptions loadTimeout(Duration time) {
    return with(copy -> copy.loadTimeout = Checks.positiveStorable("loadTimeout", time));
  }

  /** For loaders on a lagging replica: what is filled this soon after a change expires then. */
  public CacheOptions settle(Duration window) {
    return with(copy -> copy.settle = Checks.positiveStorable("settle", window));
  }

  /**
   * On a followed cache: no read returns anything that a commit had replaced this long before it
   * began. Zero is as consistent as the database. With no follower, every read loads. The loader
   * must read the primary.
   */
  public CacheOptions maxStaleness(Duration most) {
    return with(copy -> copy.maxStaleness = Checks.storable("maxStaleness", most));
  }

  /** How long a read waits for another caller's load before it is BUSY. */
  public CacheOptions maxWait(Duration time) {
    return with(copy -> copy.maxWait = Checks.notNegative("maxWait", time));
  }

  /** How long nobody loads a key after its loader threw. Zero lets the next reader try at once. */
  public CacheOptions backoff(Duration time) {
    return with(copy -> copy.backoff = Checks.atMost("backoff", time, ofMinutes(5)));
  }

  /**
   * Has the client build the filter, and rebuild it when it needs that and on a schedule.
   *
   * @param ids as for {@link GuardedCache#rebuildFilter}
   */
  public CacheOptions filterSource(
      RebuildOptions size, Duration every, Callable<? extends Stream<?>> ids) {
    var source =
        new FilterSource(
            requireNonNull(size, "size"),
            Checks.positiveStorable("every", every),
            requireNonNull(ids, "ids"));
    return with(copy -> copy.filterSource = source);
  }

  /**
   * Keeps an exact copy of the filter in this process, so that unknown ids share a few commands. An
   * id whose add has returned is never ABSENT. It needs {@link #filter}.
   */
  public CacheOptions localFilter() {
    return localFilter(Duration.ZERO);
  }

  /**
   * The same, but a copy younger than this answers with no wait. A row that another process has
   * added may then be ABSENT for that long. Zero is exact.
   */
  public CacheOptions localFilter(Duration maxAge) {
    return with(
        copy -> copy.localFilterMaxAge = Checks.notNegative("localFilter's maxAge", maxAge));
  }

  /** No larger filter is copied. By default 256 MiB, or a quarter of the heap if that is less. */
  public CacheOptions localFilterMaxBytes(long bytes) {
    Checks.positive("localFilterMaxBytes", bytes);
    return with(copy -> copy.localFilterMaxBytes = bytes);
  }

  /** The least time between two syncs of a shard's copy. By default 5 ms. */
  public CacheOptions syncInterval(Duration time) {
    Checks.that(
        requireNonNull(time, "syncInterval").compareTo(ofMillis(1)) >= 0
            && time.compareTo(ofMinutes(1)) <= 0,
        "syncInterval must be from 1 ms to 1 min: " + time);
    return with(copy -> copy.syncInterval = time);
  }

  /** Gives this release's values keys of their own. Its writes reach the versions beside it. */
  public CacheOptions version(int number) {
    Checks.positive("version", number);
    return with(copy -> copy.version = number);
  }

  /** Which of a loader's exceptions are the application's answers, and no failure to back off. */
  public CacheOptions ownErrors(Predicate<Throwable> isOwn) {
    return with(copy -> copy.isOwnError = requireNonNull(isOwn, "isOwn"));
  }

  /** While most loads find nothing, a miss asks this first. It needs {@link #settle}. */
  public CacheOptions probe(Probe replica) {
    return with(copy -> copy.probe = requireNonNull(replica, "replica"));
  }

  /** The one caller who must refresh a value does so on its own thread, with its context. */
  public CacheOptions refreshInline(boolean isInline) {
    return with(copy -> copy.refreshesInline = isInline);
  }

  public CacheOptions tracer(Tracer tracer) {
    return with(copy -> copy.tracer = requireNonNull(tracer, "tracer"));
  }

  /** These options, with a settle window if they have none. */
  public CacheOptions orSettle(Duration window) {
    return settle(requireNonNullElse(settings.settle, window));
  }

  public boolean hasFilter() {
    return settings.filter != null;
  }

  public Optional<Duration> settleWindow() {
    return Optional.ofNullable(settings.settle);
  }

  /** Internal: a copy of the settings, once they have been checked against each other. */
  public Settings settings() {
    Checks.that(settings.filterSource == null || hasFilter(), "filterSource needs a filter");
    Checks.that(settings.localFilterMaxAge == null || hasFilter(), "localFilter needs a filter");
    Checks.that(
        settings.probe == null || settings.settle != null,
        "a probe needs settle, since a replica lags");
    settings.checkMaxStaleness(settings.maxStaleness);
    return settings.copy();
  }

  private CacheOptions with(Consumer<Settings> change) {
    Settings copy = settings.copy();
    change.accept(copy);
    return new CacheOptions(copy);
  }
}
