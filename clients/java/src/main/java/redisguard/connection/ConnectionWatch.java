package redisguard.connection;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.StatefulRedisConnectionImpl;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.api.push.PushMessage;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.codec.StringCodec;
import java.lang.System.Logger.Level;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import redisguard.UnavailableException;

/**
 * Looks after the shared connection to each node: checks its module, turns tracking on, tells the
 * local cache when invalidations may have been missed, and drops a connection that has gone silent.
 */
final class ConnectionWatch implements RedisConnectionStateListener {
  /** Marks the shared connections. A cluster connection hands its codec to those of its nodes. */
  static final ByteArrayCodec WATCHED = new ByteArrayCodec();

  private final Tracking local;
  private final Duration timeout;
  private final Set<Object> seen =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
  private final Map<Object, Link> links = new ConcurrentHashMap<>();
  private final AtomicLong losses = new AtomicLong();
  private volatile boolean isInOutage;
  private volatile boolean isStopped;

  /** Null unless a node that we use has an older module. */
  private volatile String oldVersion;

  ConnectionWatch(Tracking local, Duration timeout) {
    this.local = local;
    this.timeout = timeout;
  }

  static Request tracking() {
    return new Request("CLIENT").add("TRACKING").add("ON");
  }

  /** Runs on the connection's event loop, so TRACKING and HELLO go out ahead of any read. */
  @Override
  public void onRedisConnected(RedisChannelHandler<?, ?> handler, SocketAddress address) {
    if (!(handler instanceof StatefulRedisConnectionImpl<?, ?> node)
        || node.getCodec() != WATCHED) {
      return;
    }
    @SuppressWarnings("unchecked")
    var connection = (StatefulRedisConnection<byte[], byte[]>) node;
    boolean isFirst = seen.add(handler);
    if (isFirst) {
      connection.addListener(this::onPush);
    }
    if (local.isEnabled()) {
      tracking().sendOn(connection).whenComplete((reply, error) -> onTrackingReply(error));
    }
    Link link = new Link(connection, !isFirst);
    links.put(handler, link);
    link.ping();
  }

  @Override
  public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
    if (links.remove(handler) != null) {
      local.distrust();
      losses.incrementAndGet();
      review();
    }
  }

  boolean isInOutage() {
    return isInOutage;
  }

  long losses() {
    return losses.get();
  }

  void checkVersion() {
    String version = oldVersion;
    if (version != null) {
      throw new ModuleVersion.TooOld(version);
    }
  }

  /** An outage is a time in which no node serves. */
  synchronized void review() {
    oldVersion =
        links.values().stream()
            .map(link -> link.oldVersion)
            .filter(Objects::nonNull)
            .findAny()
            .orElse(null);
    boolean wasInOutage = isInOutage;
    isInOutage = links.values().stream().noneMatch(link -> link.isServing);
    if (isInOutage && !wasInOutage && !isStopped) {
      Errors.LOG.log(Level.WARNING, "an outage has begun: Redis cannot be reached");
    } else if (wasInOutage && !isInOutage) {
      Errors.LOG.log(Level.INFO, "the outage has ended: Redis answers again");
    }
  }

  /** What is closed from now on is no outage. */
  void stop() {
    isStopped = true;
  }

  void reconnect() {
    links.values().forEach(Link::drop);
  }

  void heartbeat() {
    links.values().forEach(Link::ping);
  }

  private void onTrackingReply(Throwable error) {
    if (error != null && !Errors.code(error).isEmpty()) {
      Errors.LOG.log(Level.WARNING, "CLIENT TRACKING was refused: the local cache is off", error);
      local.disable();
    }
  }

  private void onPush(PushMessage message) {
    if (!message.getType().equals("invalidate")) {
      return;
    }
    if (message.getContent(StringCodec.UTF8::decodeKey).get(1) instanceof List<?> keys) {
      keys.forEach(key -> local.invalidate((String) key));
    } else {
      local.clear();
    }
  }

  private final class Link {
    private final StatefulRedisConnection<byte[], byte[]> connection;
    private final AtomicBoolean owesClear;
    private volatile boolean isServing;
    private volatile boolean isModuleAccepted;
    private volatile String oldVersion;

    Link(StatefulRedisConnection<byte[], byte[]> connection, boolean isReconnect) {
      this.connection = connection;
      this.owesClear = new AtomicBoolean(isReconnect);
    }

    void ping() {
      if (!isModuleAccepted) {
        ModuleVersion.request().sendOn(connection).thenAccept(this::onHello);
      }
      new Request("PING")
          .sendOn(connection)
          .orTimeout(timeout.toNanos(), NANOSECONDS)
          .whenComplete((reply, error) -> onPong(error));
    }

    /** Lettuce then reconnects, and fails commands at once meanwhile. */
    void drop() {
      if (links.get(connection) == this) {
        Lettuce.disconnect(connection);
      }
    }

    private void onHello(List<Object> reply) {
      String older = ModuleVersion.olderIn(reply);
      isModuleAccepted = older == null;
      oldVersion = ModuleVersion.isClusterReplica(reply) ? null : older;
      if (oldVersion != null) {
        review();
      }
    }

    private void onPong(Throwable error) {
      if (error instanceof TimeoutException) {
        drop();
        return;
      }
      // A server that is still loading its data is still an outage.
      isServing =
          error == null
              || Errors.refusesWrites(error)
              || !(error.getCause() instanceof UnavailableException);
      if (isServing && owesClear.getAndSet(false)) {
        local.clear();
      }
      review();
    }
  }
}
