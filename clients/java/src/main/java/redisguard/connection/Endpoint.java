package redisguard.connection;

import static java.util.stream.Collectors.joining;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.time.Duration;
import java.util.List;

/** Where Redis is, and how to talk to it. */
public record Endpoint(
    List<RedisURI> uris,
    boolean isCluster,
    SslOptions ssl,
    Duration timeout,
    int waitingConnections) {

  boolean hasSentinels() {
    return !uris.get(0).getSentinels().isEmpty();
  }

  /** For messages, so without the credentials. */
  @Override
  public String toString() {
    return addresses(uris);
  }

  private static String addresses(List<RedisURI> uris) {
    return uris.stream().map(Endpoint::address).collect(joining(", "));
  }

  private static String address(RedisURI uri) {
    if (!uri.getSentinels().isEmpty()) {
      return addresses(uri.getSentinels());
    }
    return uri.getSocket() == null ? uri.getHost() + ":" + uri.getPort() : uri.getSocket();
  }
}
