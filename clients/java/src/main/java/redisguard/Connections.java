package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static java.util.stream.Collectors.joining;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScanArgs;
import io.lettuce.core.ScanIterator;
import io.lettuce.core.SocketOptions;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.api.sync.RedisKeyCommands;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.protocol.ProtocolVersion;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.Delay;
import java.time.Duration;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** The shared connection, which never blocks, and a pool of others for commands that wait. */
final class Connections implements AutoCloseable {
  private static final Duration LONGEST_SERVER_WAIT = ofSeconds(60);
  private static final Duration POLL = ofMillis(50);

  final Duration timeout;
  private final String addresses;
  private final ClientResources resources;
  private final AbstractRedisClient client;
  private final StatefulConnection<byte[], byte[]> shared;
  private final Deque<StatefulConnection<byte[], byte[]>> idle = new ConcurrentLinkedDeque<>();
  private final Semaphore waitingSlots;
  private volatile boolean closed;

  Connections(GuardBuilder settings, ConnectionWatch watch) {
    timeout = settings.timeout;
    addresses = settings.uris.stream().map(Connections::address).collect(joining(", "));
    waitingSlots = new Semaphore(settings.waitingConnections, true);
    resources =
        ClientResources.builder()
            .reconnectDelay(Delay.exponential(ofMillis(10), ofSeconds(1), 2, MILLISECONDS))
            .build();
    client = newClient(settings, resources);
    client.addListener(watch);
    try {
      shared = connect(ConnectionWatch.WATCHED);
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  /** For messages, so without the credentials. */
  private static String address(RedisURI uri) {
    if (!uri.getSentinels().isEmpty()) {
      return uri.getSentinels().stream().map(Connections::address).collect(joining(", "));
    }
    return uri.getSocket() == null ? uri.getHost() + ":" + uri.getPort() : uri.getSocket();
  }

  private static AbstractRedisClient newClient(GuardBuilder settings, ClientResources resources) {
    for (RedisURI uri : settings.uris) {
      uri.setTimeout(settings.timeout);
      uri.getSentinels().forEach(sentinel -> sentinel.setTimeout(settings.timeout));
    }
    ClientOptions options =
        ClientOptions.builder()
            .protocolVersion(ProtocolVersion.RESP3)
            // Queued commands would hide an outage, and run long after their callers gave up.
            .disconnectedBehavior(ClientOptions.DisconnectedBehavior.REJECT_COMMANDS)
            .timeoutOptions(TimeoutOptions.create())
            .socketOptions(SocketOptions.builder().connectTimeout(settings.timeout).build())
            .sslOptions(settings.ssl)
            .build();
    if (!settings.isCluster) {
      RedisClient single = RedisClient.create(resources, settings.uris.get(0));
      single.setOptions(options);
      return single;
    }
    ClusterTopologyRefreshOptions refresh =
        ClusterTopologyRefreshOptions.builder()
            .enableAllAdaptiveRefreshTriggers()
            .adaptiveRefreshTriggersTimeout(ofSeconds(1))
            .enablePeriodicRefresh(ofSeconds(30))
            .build();
    RedisClusterClient cluster = RedisClusterClient.create(resources, settings.uris);
    cluster.setOptions(
        ClusterClientOptions.builder(options).topologyRefreshOptions(refresh).build());
    return cluster;
  }

  private StatefulConnection<byte[], byte[]> connect(ByteArrayCodec codec) {
    try {
      return client instanceof RedisClusterClient cluster
          ? cluster.connect(codec)
          : ((RedisClient) client).connect(codec);
    } catch (RedisException e) {
      throw Errors.translate("cannot connect to " + addresses, e);
    }
  }

  boolean canShareCommand(String key, String other) {
    return !(client instanceof RedisClusterClient)
        || SlotHash.getSlot(key.getBytes(UTF_8)) == SlotHash.getSlot(other.getBytes(UTF_8));
  }

  /** Otherwise a closed client would look like an outage, and go on loading. */
  void checkOpen() {
    if (closed) {
      throw new IllegalStateException("this Guard is closed");
    }
  }

  CompletableFuture<List<Object>> send(Request request) {
    return request.sendOn(shared);
  }

  List<Object> call(Request request) {
    return await(send(request));
  }

  void callEveryPrimary(Supplier<Request> command) {
    checkOpen();
    if (shared instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster) {
      new Primaries((RedisClusterClient) client, cluster, timeout).call(command);
    } else {
      call(command.get());
    }
  }

  <T> T await(CompletableFuture<T> reply) {
    checkOpen();
    return Errors.await(reply, timeout);
  }

  /**
   * Runs a command that waits, on a connection of its own. Returns empty, after a short pause, if
   * none is free or it fails: the caller then asks again on the shared connection.
   */
  <T> Optional<T> block(Deadline deadline, Blocking<T> command) {
    try {
      if (!waitingSlots.tryAcquire(
          Math.min(POLL.toNanos(), deadline.left().toNanos()), NANOSECONDS)) {
        return Optional.empty();
      }
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    }
    StatefulConnection<byte[], byte[]> connection = idle.pollFirst();
    try {
      connection = connection == null ? connect(ByteArrayCodec.INSTANCE) : connection;
      Duration wait = Collections.min(List.of(deadline.left().plusMillis(1), LONGEST_SERVER_WAIT));
      T reply = Errors.await(command.send(connection, wait), wait.plus(timeout));
      idle.addFirst(connection);
      connection = null;
      return Optional.of(reply);
    } catch (UnavailableException e) {
      pause(deadline);
      return Optional.empty();
    } finally {
      if (connection != null) {
        // Closing is the only way to leave the server's queue.
        connection.closeAsync();
      }
      waitingSlots.release();
    }
  }

  static void pause(Deadline deadline) {
    try {
      NANOSECONDS.sleep(Math.min(POLL.toNanos(), deadline.left().toNanos()));
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    }
  }

  /** Visits the keys that start with the prefix, on every primary. */
  void scan(String prefix, Consumer<String> visitor) {
    RedisKeyCommands<byte[], byte[]> commands =
        shared instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster
            ? cluster.sync()
            : ((StatefulRedisConnection<byte[], byte[]>) shared).sync();
    String pattern = prefix.replaceAll("[\\\\*?\\[\\]]", "\\\\$0") + "*";
    try {
      ScanIterator.scan(commands, ScanArgs.Builder.limit(1000).match(pattern.getBytes(UTF_8)))
          .forEachRemaining(key -> visitor.accept(new String(key, UTF_8)));
    } catch (RedisException e) {
      throw Errors.translate("SCAN " + pattern, e);
    }
  }

  @Override
  public void close() {
    closed = true;
    client.shutdown();
    resources.shutdown(0, 2, SECONDS);
  }

  interface Blocking<T> {
    CompletableFuture<T> send(StatefulConnection<byte[], byte[]> connection, Duration wait);
  }
}
