package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static java.util.Objects.requireNonNull;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.time.Duration;
import java.util.List;

/** The settings of a {@link Guard}. */
public final class GuardBuilder {
  final List<RedisURI> uris;
  final boolean isCluster;
  SslOptions ssl = SslOptions.create();
  Duration timeout = ofSeconds(2);
  long localEntries;
  Duration absentTtl = ofSeconds(1);
  Duration outageServing = ofMinutes(5);
  int outageLoads = 16;
  int backgroundRefreshes = 8;
  int waitingConnections = 32;
  int pendingWrites = 10_000;
  int confirmations = 64;
  Duration confirmWait = ofSeconds(1);
  Duration confirmInterval = ofMillis(10);
  boolean startsInOutage;

  GuardBuilder(List<RedisURI> uris, boolean isCluster) {
    Checks.that(!uris.isEmpty(), "at least one URL is needed");
    this.uris = uris;
    this.isCluster = isCluster;
  }

  /** The trust store and client certificate for {@code rediss://} URLs. */
  public GuardBuilder ssl(SslOptions options) {
    ssl = requireNonNull(options, "options");
    return this;
  }

  /** How long Redis may take to connect or answer before it counts as down. */
  public GuardBuilder timeout(Duration time) {
    timeout = Checks.positive("timeout", time);
    return this;
  }

  /** Keeps up to that many answers in this process. */
  public GuardBuilder localCache(long entries) {
    Checks.positive("localCache", entries);
    localEntries = entries;
    return this;
  }

  /** How long the local cache keeps an ABSENT answer, or a tagged one. */
  public GuardBuilder absentTtl(Duration time) {
    absentTtl = Checks.notNegative("absentTtl", time);
    return this;
  }

  /** How long the local cache serves an answer that Redis can no longer vouch for. */
  public GuardBuilder outageServing(Duration time) {
    outageServing = Checks.notNegative("outageServing", time);
    return this;
  }

  /** How many loaders may run at once while Redis grants no leases. */
  public GuardBuilder outageLoads(int count) {
    Checks.positive("outageLoads", count);
    outageLoads = count;
    return this;
  }

  /** How many stale values may be refreshed at once. */
  public GuardBuilder backgroundRefreshes(int count) {
    Checks.positive("backgroundRefreshes", count);
    backgroundRefreshes = count;
    return this;
  }

  /** How many connections may wait on the server. Further waiters poll. */
  public GuardBuilder waitingConnections(int count) {
    Checks.positive("waitingConnections", count);
    waitingConnections = count;
    return this;
  }

  /** How many failed writes are kept for a retry. Past that, their caches are cleared. */
  public GuardBuilder pendingWrites(int count) {
    Checks.positive("pendingWrites", count);
    pendingWrites = count;
    return this;
  }

  /**
   * How many reads may wait at once for a marked filter to confirm an ABSENT. Past that, the ABSENT
   * stands. Zero turns confirming off.
   */
  public GuardBuilder confirmations(int count) {
    Checks.that(count >= 0, "confirmations must not be negative: " + count);
    confirmations = count;
    return this;
  }

  /** How long such a read waits for a new mark before it loads. */
  public GuardBuilder confirmWait(Duration time) {
    confirmWait = Checks.positive("confirmWait", time);
    return this;
  }

  /** The pause between its questions to the filter. */
  public GuardBuilder confirmInterval(Duration time) {
    confirmInterval = Checks.positiveStorable("confirmInterval", time);
    return this;
  }

  /** Lets connect succeed while Redis is down. Refused credentials still fail it. */
  public GuardBuilder startInOutage(boolean isAllowed) {
    startsInOutage = isAllowed;
    return this;
  }

  /**
   * Connects.
   *
   * @throws GuardException if Redis cannot be reached, or refuses the credentials or tracking
   */
  public Guard connect() {
    return new Guard(this);
  }
}
