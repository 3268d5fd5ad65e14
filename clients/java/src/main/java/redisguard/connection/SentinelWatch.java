package redisguard.connection;

import static java.time.Duration.ofMillis;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.sentinel.api.StatefulRedisSentinelConnection;
import java.net.SocketAddress;
import java.time.Duration;

/** A deposed primary goes on taking writes until Sentinel reaches it, so we must ask. */
final class SentinelWatch {
  static final Duration PERIOD = ofMillis(100);

  private final RedisClient client;
  private final RedisURI uri;
  private StatefulRedisSentinelConnection<String, String> sentinel;
  private SocketAddress primary;

  SentinelWatch(RedisClient client, RedisURI uri) {
    this.client = client;
    this.uri = uri;
  }

  /** True if Sentinel names another primary than it last did. */
  boolean hasMoved() {
    try {
      if (sentinel == null) {
        sentinel = client.connectSentinel(uri);
      }
      SocketAddress before = primary;
      SocketAddress named = sentinel.sync().getMasterAddrByName(uri.getSentinelMasterId());
      primary = named == null ? before : named;
      return before != null && !before.equals(primary);
    } catch (RedisException e) {
      // The next connection goes to any Sentinel that answers.
      if (sentinel != null) {
        sentinel.closeAsync();
        sentinel = null;
      }
      return false;
    }
  }
}
