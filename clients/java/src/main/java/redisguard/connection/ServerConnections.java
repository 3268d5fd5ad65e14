package redisguard.connection;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.resource.ClientResources;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import redisguard.GuardBuilder;
import redisguard.GuardException;
import redisguard.UnavailableException;

/** The shared connection, which never blocks, and a pool of others for commands that wait. */
public final class ServerConnections extends Connections {
  private static final Duration LONGEST_SERVER_WAIT = ofSeconds(60);
  private static final Duration CONNECT_AGAIN = ofMillis(250);
  private static final Duration CONNECT_AFTER_REFUSAL = ofSeconds(10);

  private final String address;
  private final Tracking tracking;
  private final ConnectionWatch watch;
  private final ClientResources resources = Lettuce.newResources();
  private final AbstractRedisClient client;
  private final Deque<StatefulConnection<byte[], byte[]>> idle = new ConcurrentLinkedDeque<>();
  private final Semaphore waitingSlots;

  /** Null until Redis has been reached once. Lettuce reconnects it after that. */
  private volatile StatefulConnection<byte[], byte[]> shared;

  /** Null without Sentinel. */
  private volatile SentinelWatch sentinel;

  public ServerConnections(GuardBuilder.Settings settings, Tracking tracking) {
    super(settings);
    this.tracking = tracking;
    address = Lettuce.addresses(settings.uris);
    waitingSlots = new Semaphore(settings.waitingConnections, true);
    watch = new ConnectionWatch(tracking, timeout);
    client = Lettuce.newClient(settings, resources);
    client.addListener(watch);
    try {
      start(settings.uris.get(0), settings.startsInOutage);
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  private void start(RedisURI uri, boolean mayStartInOutage) {
    chores.tick(ofSeconds(1), watch::heartbeat);
    if (!uri.getSentinels().isEmpty()) {
      followSentinel(uri);
    }
    // Read first, since the watch turns it off when it is refused.
    boolean mustTrack = tracking.isEnabled();
    try {
      shared = connect(ConnectionWatch.WATCHED);
      awaitVersions();
      if (mustTrack) {
        // Fails at start-up, where a user who may not track would else go without a local cache.
        call(ConnectionWatch.tracking());
      }
    } catch (UnavailableException e) {
      if (!mayStartInOutage) {
        throw e;
      }
      Errors.LOG.log(Level.WARNING, "starting without Redis: " + e.getMessage());
      watch.review();
      chores.after(CONNECT_AGAIN, this::connectLate);
    }
  }

  /** The watch asks first on each connection, so any reply means that it has had its own. */
  private void awaitVersions() {
    try {
      callEveryPrimary(ModuleVersion::request);
    } catch (UnavailableException e) {
      Errors.LOG.log(Level.DEBUG, "a primary's version will be checked when it answers", e);
    }
    watch.checkVersion();
  }

  private void connectLate() {
    try {
      if (shared == null) {
        shared = connect(ConnectionWatch.WATCHED);
      }
    } catch (UnavailableException e) {
      chores.after(CONNECT_AGAIN, this::connectLate);
    } catch (GuardException e) {
      Errors.LOG.log(Level.ERROR, e.getMessage());
      chores.after(CONNECT_AFTER_REFUSAL, this::connectLate);
    }
  }

  private void followSentinel(RedisURI uri) {
    sentinel = new SentinelWatch((RedisClient) client, uri);
    Runnable look =
        () -> {
          if (sentinel.hasMoved()) {
            Errors.LOG.log(Level.WARNING, "Sentinel names another primary");
            watch.reconnect();
            Stream.generate(idle::poll)
                .takeWhile(Objects::nonNull)
                .forEach(StatefulConnection::closeAsync);
          }
        };
    // Before the first connection, so that no move goes unseen.
    look.run();
    chores.repeat(SentinelWatch.PERIOD, look);
  }

  private StatefulConnection<byte[], byte[]> connect(ByteArrayCodec codec) {
    try {
      return client instanceof RedisClusterClient cluster
          ? cluster.connect(codec)
          : ((RedisClient) client).connect(codec);
    } catch (RedisException e) {
      throw Errors.translate("cannot connect to " + address, e);
    }
  }

  private StatefulConnection<byte[], byte[]> shared() {
    if (shared == null) {
      throw new UnavailableException("not yet connected to " + address, null);
    }
    return shared;
  }

  @Override
  public boolean isInOutage() {
    return shared == null || super.isInOutage() || watch.isInOutage();
  }

  @Override
  public long losses() {
    return watch.losses();
  }

  @Override
  public boolean hasSentinel() {
    return sentinel != null;
  }

  @Override
  public String sentinelView() {
    return sentinel.view();
  }

  @Override
  public boolean isTracking() {
    return tracking.isEnabled();
  }

  @Override
  public boolean canShareCommand(String key, String other) {
    return !(client instanceof RedisClusterClient)
        || SlotHash.getSlot(key.getBytes(UTF_8)) == SlotHash.getSlot(other.getBytes(UTF_8));
  }

  @Override
  public CompletableFuture<List<Object>> send(Request request) {
    try {
      watch.checkVersion();
      // Again with the reply, since a command may follow a new connection's HELLO at once.
      var reply = request.sendOn(shared());
      return reply.handle(
          (parts, error) -> {
            watch.checkVersion();
            return reply.join();
          });
    } catch (GuardException e) {
      return failedFuture(e);
    }
  }

  @Override
  public void callEveryPrimary(Supplier<Request> command) {
    checkOpen();
    watch.checkVersion();
    if (shared() instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster) {
      new Primaries((RedisClusterClient) client, cluster, timeout).call(command);
    } else {
      call(command.get());
    }
  }

  @Override
  public List<List<Object>> askPrimaries(Supplier<Request> command) {
    return shared() instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster
        ? new Primaries((RedisClusterClient) client, cluster, timeout).ask(command)
        : super.askPrimaries(command);
  }

  @Override
  public <T> Optional<T> block(Deadline deadline, Blocking<T> command) {
    try {
      if (!waitingSlots.tryAcquire(
          Math.min(POLL.toNanos(), deadline.left().toNanos()), NANOSECONDS)) {
        return Optional.empty();
      }
    } catch (InterruptedException e) {
      throw Errors.interrupted(e);
    }
    try {
      Duration wait = Collections.min(List.of(deadline.left().plusMillis(1), LONGEST_SERVER_WAIT));
      return Optional.of(apart(wait, command));
    } catch (UnavailableException e) {
      pause(deadline);
      return Optional.empty();
    } finally {
      waitingSlots.release();
    }
  }

  @Override
  public List<Object> callApart(Request request, Duration wait) {
    return apart(wait, (connection, same) -> request.sendOn(connection));
  }

  private <T> T apart(Duration wait, Blocking<T> command) {
    StatefulConnection<byte[], byte[]> spare = idle.pollFirst();
    var connection = spare == null ? connect(ByteArrayCodec.INSTANCE) : spare;
    boolean isReusable = false;
    try {
      T reply = Errors.await(command.send(connection, wait), wait.plus(timeout));
      isReusable = true;
      return reply;
    } catch (GuardException e) {
      // Or each barrier of a user who may not send one would cost a new connection.
      isReusable = Errors.code(e).equals("NOPERM");
      throw e;
    } finally {
      if (isReusable) {
        idle.addFirst(connection);
      } else {
        // Closing is the only way to leave the server's queue.
        connection.closeAsync();
      }
    }
  }

  @Override
  public void scan(String prefix, Consumer<Stream<String>> visitor) {
    String pattern = prefix.replaceAll("[\\\\*?\\[\\]]", "\\\\$0") + "*";
    if (shared() instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster) {
      new Primaries((RedisClusterClient) client, cluster, timeout)
          .visit(primary -> scan(primary, pattern, visitor));
    } else {
      scan(this::call, pattern, visitor);
    }
  }

  private static void scan(Primaries.Node node, String pattern, Consumer<Stream<String>> visitor) {
    String cursor = "0";
    do {
      Request scan = new Request("SCAN").add(cursor).option("MATCH", pattern).option("COUNT", 1000);
      List<String> page = Request.words(node.call(scan));
      cursor = page.get(0);
      visitor.accept(page.stream().skip(1));
    } while (!cursor.equals("0"));
  }

  @Override
  public void close() {
    super.close();
    watch.stop();
    client.shutdown();
    resources.shutdown(0, 2, SECONDS);
  }
}
