package redisguard;

import static redisguard.Threads.inThread;
import static redisguard.Threads.join;

import org.junit.jupiter.api.Test;

class LocalCacheTest extends OneServer {
  private GuardedCache<String> local(CacheOptions options) {
    return cache(client().localCache(100), options);
  }

  @Test
  void readersRacingWriterEndOnTheLastValue() {
    var orders = local(ORDERS);
    for (int round = 0; round < 200; round++) {
      redis.call("SET order:1 early");
      var reader = inThread(() -> read(orders, "1"));
      redis.call("SET order:1 " + round);
      join(reader);
      awaitRead(orders, "1", "HIT " + round);
    }
  }
}
