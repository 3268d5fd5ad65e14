package redisguard.boot;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.util.Optional;
import java.util.function.Supplier;
import org.springframework.boot.autoconfigure.data.redis.RedisProperties;
import org.springframework.boot.ssl.SslBundle;
import org.springframework.boot.ssl.SslBundles;
import redisguard.Guard;
import redisguard.GuardBuilder;

/** Reads {@code spring.data.redis} as Spring Boot does. */
record RedisAddress(RedisProperties redis) {
  GuardBuilder builder(Supplier<SslBundles> bundles) {
    GuardBuilder builder = redis.getCluster() == null ? Guard.builder(single()) : cluster();
    if (redis.getTimeout() != null) {
      builder.timeout(redis.getTimeout());
    }
    if (redis.getSsl().isEnabled() && redis.getSsl().getBundle() != null) {
      builder.ssl(ssl(bundles.get().getBundle(redis.getSsl().getBundle())));
    }
    return builder;
  }

  private GuardBuilder cluster() {
    return Guard.cluster(
        redis.getCluster().getNodes().stream().map(node -> finish(builderOf(node))).toList());
  }

  private RedisURI single() {
    RedisProperties.Sentinel sentinel = redis.getSentinel();
    if (sentinel != null) {
      RedisURI.Builder service = RedisURI.builder().withSentinelMasterId(sentinel.getMaster());
      for (String node : sentinel.getNodes()) {
        service.withSentinel(
            logIn(builderOf(node), sentinel.getUsername(), sentinel.getPassword()).build());
      }
      return finish(service.withDatabase(redis.getDatabase()));
    }
    if (redis.getUrl() == null) {
      return finish(
          RedisURI.Builder.redis(redis.getHost(), redis.getPort())
              .withDatabase(redis.getDatabase()));
    }
    RedisURI uri = RedisURI.create(redis.getUrl());
    uri.setSsl(uri.isSsl() || redis.getSsl().isEnabled());
    if (uri.getDatabase() == 0) {
      uri.setDatabase(redis.getDatabase());
    }
    return uri;
  }

  private static RedisURI.Builder builderOf(String node) {
    int colon = node.lastIndexOf(':');
    if (colon < 0) {
      throw new IllegalArgumentException("a node of spring.data.redis must be host:port: " + node);
    }
    String host = node.substring(0, colon).strip().replaceAll("^\\[|]$", "");
    return RedisURI.Builder.redis(host, Integer.parseInt(node.substring(colon + 1).strip()));
  }

  private RedisURI finish(RedisURI.Builder uri) {
    if (redis.getClientName() != null) {
      uri.withClientName(redis.getClientName());
    }
    return logIn(uri, redis.getUsername(), redis.getPassword()).build();
  }

  /** An empty property, as from an unset variable, is no credential. */
  private RedisURI.Builder logIn(RedisURI.Builder uri, String username, String password) {
    uri.withSsl(redis.getSsl().isEnabled());
    if (password == null || password.isEmpty()) {
      return uri;
    }
    return username == null || username.isEmpty()
        ? uri.withPassword(password.toCharArray())
        : uri.withAuthentication(username, password.toCharArray());
  }

  private static SslOptions ssl(SslBundle bundle) {
    SslOptions.Builder ssl =
        SslOptions.builder()
            .keyManager(bundle.getManagers().getKeyManagerFactory())
            .trustManager(bundle.getManagers().getTrustManagerFactory());
    Optional.ofNullable(bundle.getOptions().getCiphers()).ifPresent(ssl::cipherSuites);
    Optional.ofNullable(bundle.getOptions().getEnabledProtocols()).ifPresent(ssl::protocols);
    return ssl.build();
  }
}
