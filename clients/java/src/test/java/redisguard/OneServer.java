package redisguard;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;

/** A fixture with one server. Each client made here stands for a process. */
abstract class OneServer extends Fixture {
  Server redis;

  @BeforeEach
  void startServer() throws IOException {
    redis = server("");
  }

  GuardBuilder client() {
    return patient(redis.url());
  }

  GuardedCache<String> cache(CacheOptions options) {
    return cache(client(), options);
  }

  void setPolicy(String json) {
    redis.setPolicy(json);
  }

  /** Takes a lease as another process would, and returns its token. */
  String takeLease(String id, String length) {
    return redis.call("GUARD.GET order:" + id + " LEASE " + length, 2);
  }
}
