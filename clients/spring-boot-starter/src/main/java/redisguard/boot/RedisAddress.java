package redisguard.boot;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import io.lettuce.core.SslVerifyMode;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.ssl.SslBundle;
import org.springframework.boot.ssl.SslBundles;
import redisguard.Guard;
import redisguard.GuardBuilder;

/** What we read of {@code spring.data.redis}. Boot's own class for it differs by release. */
record RedisAddress(
    String url,
    @DefaultValue("localhost") String host,
    @DefaultValue("6379") int port,
    @DefaultValue("0") int database,
    String username,
    String password,
    String clientName,
    Duration timeout,
    @DefaultValue Ssl ssl,
    Nodes sentinel,
    Nodes cluster,
    Nodes masterreplica) {
  record Ssl(Boolean enabled, String bundle, @DefaultValue("true") boolean verifyHostname) {
    boolean isOn() {
      return enabled == null ? bundle != null : enabled;
    }
  }

  record Nodes(@DefaultValue List<String> nodes, String master, String username, String password) {}

  GuardBuilder builder(Supplier<SslBundles> bundles) {
    if (masterreplica != null) {
      throw new IllegalArgumentException(
          "redis-guard needs the primary: give it as host and port, not as masterreplica.nodes");
    }
    GuardBuilder builder =
        cluster == null
            ? Guard.builder(single())
            : Guard.cluster(cluster.nodes.stream().map(node -> finish(builderOf(node))).toList());
    if (timeout != null) {
      builder.timeout(timeout);
    }
    if (ssl.isOn() && ssl.bundle != null) {
      builder.ssl(optionsOf(bundles.get().getBundle(ssl.bundle)));
    }
    return builder;
  }

  private RedisURI single() {
    if (sentinel != null) {
      RedisURI.Builder service = RedisURI.builder().withSentinelMasterId(sentinel.master);
      for (String node : sentinel.nodes) {
        service.withSentinel(logIn(builderOf(node), sentinel.username, sentinel.password).build());
      }
      return finish(service.withDatabase(database));
    }
    if (url == null) {
      return finish(RedisURI.Builder.redis(host, port).withDatabase(database));
    }
    RedisURI uri = RedisURI.create(url);
    uri.setSsl(uri.isSsl() || ssl.isOn());
    if (uri.getDatabase() == 0) {
      uri.setDatabase(database);
    }
    if (!ssl.verifyHostname) {
      uri.setVerifyPeer(SslVerifyMode.CA);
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
    if (clientName != null) {
      uri.withClientName(clientName);
    }
    return logIn(uri, username, password).build();
  }

  /** An empty property, as from an unset variable, is no credential. */
  private RedisURI.Builder logIn(RedisURI.Builder uri, String username, String password) {
    uri.withSsl(ssl.isOn());
    uri.withVerifyPeer(ssl.verifyHostname ? SslVerifyMode.FULL : SslVerifyMode.CA);
    if (password == null || password.isEmpty()) {
      return uri;
    }
    return username == null || username.isEmpty()
        ? uri.withPassword(password.toCharArray())
        : uri.withAuthentication(username, password.toCharArray());
  }

  private static SslOptions optionsOf(SslBundle bundle) {
    SslOptions.Builder ssl =
        SslOptions.builder()
            .keyManager(bundle.getManagers().getKeyManagerFactory())
            .trustManager(bundle.getManagers().getTrustManagerFactory());
    Optional.ofNullable(bundle.getOptions().getCiphers()).ifPresent(ssl::cipherSuites);
    Optional.ofNullable(bundle.getOptions().getEnabledProtocols()).ifPresent(ssl::protocols);
    return ssl.build();
  }
}
