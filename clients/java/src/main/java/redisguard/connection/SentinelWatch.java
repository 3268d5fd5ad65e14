package redisguard.connection;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMillis;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.sentinel.api.StatefulRedisSentinelConnection;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.List;
import redisguard.UnavailableException;

/** A deposed primary goes on taking writes until Sentinel reaches it, so we must ask. */
final class SentinelWatch {
  static final Duration PERIOD = ofMillis(100);

  private final RedisClient client;
  private final RedisURI uri;
  private volatile StatefulRedisSentinelConnection<byte[], byte[]> sentinel;
  private SocketAddress primary;

  SentinelWatch(RedisClient client, RedisURI uri) {
    this.client = client;
    this.uri = uri;
  }

  /** True if Sentinel names another primary than it last did. */
  boolean hasMoved() {
    try {
      if (sentinel == null) {
        sentinel = client.connectSentinel(ByteArrayCodec.INSTANCE, uri);
      }
      SocketAddress before = primary;
      byte[] service = uri.getSentinelMasterId().getBytes(UTF_8);
      SocketAddress named = sentinel.sync().getMasterAddrByName(service);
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

  /** What Sentinel says of each server, as a line of {@code field=value} words. */
  String view() {
    var connection = sentinel;
    if (connection == null) {
      throw new UnavailableException("no Sentinel answers", null);
    }
    StringBuilder view = new StringBuilder();
    for (String what : List.of("MASTER", "REPLICAS", "SENTINELS")) {
      Request ask = new Request("SENTINEL").add(what).add(uri.getSentinelMasterId());
      var words = Request.words(Errors.await(ask.sendOn(connection), uri.getTimeout())).iterator();
      while (words.hasNext()) {
        String field = words.next();
        view.append(field.equals("name") ? '\n' : ' ').append(field + "=" + words.next());
      }
    }
    return view.toString();
  }
}
