package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static java.util.Objects.requireNonNull;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.time.Duration;
import java.util.List;
import java.util.ServiceLoader;
import redisguard.checks.Checks;

/** The settings of a {@link Guard}. */
public final class GuardBuilder {
  private final Settings settings = new Settings();

  /** Internal: what the methods of these names have set. It is read only while connecting. */
  public static final class Settings {
    /** None for a Guard in memory. */
    public List<RedisURI> uris;

    public boolean isCluster;
    public SslOptions ssl = SslOptions.create();
    public Duration timeout = ofSeconds(2);
    public Duration replicaWait = ofSeconds(1);
    public long localEntries;
    public Duration absentTtl = ofSeconds(1);
    public Duration outageServing = ofMinutes(5);
    public int outageLoads = 16;
    public int backgroundRefreshes = 8;
    public int waitingConnections = 32;
    public int pendingWrites = 10_000;
    public int confirmations = 10_000;
    public Duration confirmWait = ofSeconds(1);
    public Duration confirmInterval = ofMillis(1);
    public boolean startsInOutage;
  }

  /** Internal: makes the client. It is a service, so that the API does not depend on its layers. */
  public interface Connector {
    Guard connect(Settings settings);
  }

  GuardBuilder(List<RedisURI> uris, boolean isCluster) {
    settings.uris = uris;
    settings.isCluster = isCluster;
  }

  /** The trust store and client certificate for {@code rediss://} URLs. */
  public GuardBuilder ssl(SslOptions options) {
    settings.ssl = requireNonNull(options, "options");
    return this;
  }

  /** How long Redis may take to connect or answer before it counts as down. */
  public GuardBuilder timeout(Duration time) {
    settings.timeout = Checks.positive("timeout", time);
    return this;
  }

  /** Keeps up to that many answers in this process. */
  public GuardBuilder localCache(long entries) {
    Checks.positive("localCache", entries);
    settings.localEntries = entries;
    return this;
  }

  /** How long the local cache keeps an ABSENT answer, or a tagged one. */
  public GuardBuilder absentTtl(Duration time) {
    settings.absentTtl = Checks.notNegative("absentTtl", time);
    return this;
  }

  /** How long the local cache serves an answer that Redis can no longer confirm. */
  public GuardBuilder outageServing(Duration time) {
    settings.outageServing = Checks.notNegative("outageServing", time);
    return this;
  }

  /** How many loaders may run at once while Redis grants no leases. */
  public GuardBuilder outageLoads(int count) {
    Checks.positive("outageLoads", count);
    settings.outageLoads = count;
    return this;
  }

  /** How many stale values may be refreshed at once. */
  public GuardBuilder backgroundRefreshes(int count) {
    Checks.positive("backgroundRefreshes", count);
    settings.backgroundRefreshes = count;
    return this;
  }

  /** How many connections may wait on the server. Further waiters poll. */
  public GuardBuilder waitingConnections(int count) {
    Checks.positive("waitingConnections", count);
    settings.waitingConnections = count;
    return this;
  }

  /** How many failed writes are kept for a retry. Past that, their caches are cleared. */
  public GuardBuilder pendingWrites(int count) {
    Checks.positive("pendingWrites", count);
    settings.pendingWrites = count;
    return this;
  }

  /**
   * How many reads may wait for a barrier at once. Past that, a read loads. With zero, "no such
   * row" is never confirmed.
   */
  public GuardBuilder confirmations(int count) {
    Checks.that(count >= 0, "confirmations must not be negative: " + count);
    settings.confirmations = count;
    return this;
  }

  /** How long a barrier may take, up to a minute. Its reads then load. */
  public GuardBuilder confirmWait(Duration time) {
    settings.confirmWait = Checks.positive("confirmWait", time);
    return this;
  }

  /** The least time between two barriers of one cache. */
  public GuardBuilder confirmInterval(Duration time) {
    settings.confirmInterval = Checks.positiveStorable("confirmInterval", time);
    return this;
  }

  /**
   * How long a lock or its renewal may take to reach the replicas that could be promoted. With zero
   * it counts at once, and a failover can grant it twice.
   */
  public GuardBuilder replicaWait(Duration time) {
    settings.replicaWait = Checks.notNegative("replicaWait", time);
    return this;
  }

  /** Lets connect succeed while Redis is down. Refused credentials still fail it. */
  public GuardBuilder startInOutage(boolean isAllowed) {
    settings.startsInOutage = isAllowed;
    return this;
  }

  /**
   * Connects.
   *
   * @throws GuardException if Redis cannot be reached, refuses the credentials or tracking, or has
   *     an older module
   */
  public Guard connect() {
    return ServiceLoader.load(Connector.class, Connector.class.getClassLoader())
        .findFirst()
        .orElseThrow(
            () -> new IllegalStateException("the client's jar lacks its META-INF/services"))
        .connect(settings);
  }
}
