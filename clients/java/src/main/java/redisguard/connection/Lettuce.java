package redisguard.connection;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.SocketOptions;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.protocol.ProtocolVersion;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.Delay;
import io.lettuce.core.resource.NettyCustomizer;
import io.netty.channel.Channel;
import io.netty.handler.flush.FlushConsolidationHandler;

/** Sets Lettuce up. */
final class Lettuce {
  private Lettuce() {}

  static ClientResources newResources() {
    return ClientResources.builder()
        .reconnectDelay(Delay.exponential(ofMillis(10), ofSeconds(1), 2, MILLISECONDS))
        .nettyCustomizer(new SharedWrites())
        .build();
  }

  /** Commands that are queued together go out in one system call. None waits for another. */
  private static final class SharedWrites implements NettyCustomizer {
    @Override
    public void afterChannelInitialized(Channel channel) {
      channel.pipeline().addFirst(new FlushConsolidationHandler(256, true));
    }
  }

  static AbstractRedisClient newClient(Endpoint endpoint, ClientResources resources) {
    for (RedisURI uri : endpoint.uris()) {
      uri.setTimeout(endpoint.timeout());
      uri.getSentinels().forEach(sentinel -> sentinel.setTimeout(endpoint.timeout()));
    }
    ClientOptions options =
        ClientOptions.builder()
            .protocolVersion(ProtocolVersion.RESP3)
            // Queued commands would hide an outage, and run long after their callers gave up.
            .disconnectedBehavior(ClientOptions.DisconnectedBehavior.REJECT_COMMANDS)
            .timeoutOptions(TimeoutOptions.create())
            .socketOptions(SocketOptions.builder().connectTimeout(endpoint.timeout()).build())
            .sslOptions(endpoint.ssl())
            .build();
    if (!endpoint.isCluster()) {
      RedisClient single = RedisClient.create(resources, endpoint.uris().get(0));
      single.setOptions(options);
      return single;
    }
    ClusterTopologyRefreshOptions refresh =
        ClusterTopologyRefreshOptions.builder()
            .enableAllAdaptiveRefreshTriggers()
            .adaptiveRefreshTriggersTimeout(ofSeconds(1))
            .enablePeriodicRefresh(ofSeconds(30))
            .build();
    RedisClusterClient cluster = RedisClusterClient.create(resources, endpoint.uris());
    cluster.setOptions(
        ClusterClientOptions.builder(options).topologyRefreshOptions(refresh).build());
    return cluster;
  }
}
