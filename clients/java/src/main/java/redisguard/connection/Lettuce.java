package redisguard.connection;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.stream.Collectors.joining;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.SocketOptions;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.protocol.CommandHandler;
import io.lettuce.core.protocol.DefaultEndpoint;
import io.lettuce.core.protocol.ProtocolVersion;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.Delay;
import io.lettuce.core.resource.NettyCustomizer;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.handler.flush.FlushConsolidationHandler;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Predicate;
import java.util.function.Supplier;
import redisguard.GuardBuilder;

/** Sets Lettuce up, and holds the calls that go past its options. Tested with 6.3 to 7.8. */
final class Lettuce {
  private Lettuce() {}

  static ClientResources newResources() {
    return ClientResources.builder()
        .reconnectDelay(Delay.exponential(ofMillis(10), ofSeconds(1), 2, MILLISECONDS))
        .nettyCustomizer(new Pipeline())
        .build();
  }

  private static final class Pipeline implements NettyCustomizer {
    @Override
    public void afterChannelInitialized(Channel channel) {
      // Commands that are queued together go out in one system call. None waits for another.
      channel.pipeline().addFirst(new FlushConsolidationHandler(256, true), new NoReplay());
    }
  }

  /**
   * Fails the commands that a lost connection leaves unanswered, before Lettuce queues them to be
   * sent again. They may have run: a throttle would count twice, and an UNLOCK report its lock
   * lost. Lettuce 6.8 does this itself with REJECT_COMMANDS. 6.3, which Spring Boot 3.3 brings,
   * does not.
   */
  private static final class NoReplay extends ChannelInboundHandlerAdapter {
    @Override
    public void channelInactive(ChannelHandlerContext context) {
      CommandHandler commands = context.pipeline().get(CommandHandler.class);
      if (commands != null) {
        var lost = new RedisException("the connection was lost before the reply came");
        List.copyOf(commands.getStack()).forEach(command -> command.completeExceptionally(lost));
      }
      context.fireChannelInactive();
    }
  }

  /**
   * With REJECT_COMMANDS, 7.8 also rejects a command for a node to which it is still opening its
   * first connection. Such a command has not run, so it is sent once that is open.
   */
  static <T> CompletableFuture<T> onceConnected(
      StatefulRedisClusterConnection<?, ?> cluster,
      byte[] key,
      Supplier<CompletableFuture<T>> send) {
    return send.get()
        .exceptionallyCompose(
            error -> resend(error, cluster, node -> node.hasSlot(SlotHash.getSlot(key)), send))
        // A redirect may lead to any primary.
        .exceptionallyCompose(error -> resend(error, cluster, node -> true, send));
  }

  private static <T> CompletableFuture<T> resend(
      Throwable error,
      StatefulRedisClusterConnection<?, ?> cluster,
      Predicate<RedisClusterNode> isNeeded,
      Supplier<CompletableFuture<T>> send) {
    Throwable cause = error instanceof CompletionException ? error.getCause() : error;
    StackTraceElement[] trace = cause.getStackTrace();
    // A connection that has been lost rejects commands in the same words.
    if (trace.length == 0 || !trace[0].getMethodName().equals("disconnectedRejectedException")) {
      return CompletableFuture.failedFuture(cause);
    }
    CompletableFuture<?>[] opening =
        cluster.getPartitions().stream()
            .filter(node -> node.getRole().isUpstream() && isNeeded.test(node))
            .map(RedisClusterNode::getUri)
            .map(uri -> cluster.getConnectionAsync(uri.getHost(), uri.getPort()))
            .toArray(CompletableFuture<?>[]::new);
    return CompletableFuture.allOf(opening).thenCompose(open -> send.get());
  }

  /** Unlike close, this has Lettuce connect again. */
  static void disconnect(StatefulRedisConnection<?, ?> connection) {
    if (((RedisChannelHandler<?, ?>) connection).getChannelWriter()
        instanceof DefaultEndpoint endpoint) {
      endpoint.disconnect();
    }
  }

  /** For messages, so without the credentials. */
  static String addresses(List<RedisURI> uris) {
    return uris.stream().map(Lettuce::address).collect(joining(", "));
  }

  private static String address(RedisURI uri) {
    if (!uri.getSentinels().isEmpty()) {
      return addresses(uri.getSentinels());
    }
    return uri.getSocket() == null ? uri.getHost() + ":" + uri.getPort() : uri.getSocket();
  }

  static AbstractRedisClient newClient(GuardBuilder.Settings settings, ClientResources resources) {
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
}
