package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.time.Duration;
import org.junit.jupiter.api.Test;

class StampedeTest extends OneServer {
  private static final CacheOptions LONG_LEASE = ORDERS.lease(Duration.ofHours(1));

  @Test
  void withoutBackoffTheNextReaderLoads() {
    var orders = cache(LONG_LEASE.backoff(Duration.ZERO));
    assertThrows(
        AssertionError.class,
        () ->
            orders.get(
                "1",
                id -> {
                  throw new AssertionError();
                }));
    assertEquals("LOADED one", read(orders, "1"));
  }
}
