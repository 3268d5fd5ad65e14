package redisguard;

import static java.time.Duration.ofHours;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.junit.jupiter.api.Test;

class TagTest extends OneServer {
  @Test
  void tagsPastTheLimitsAreNamedAndLeaveNoLease() {
    Guard guard = closing(client().connect());
    var cache = guard.cache(ORDERS.lease(ofHours(1)).backoff(Duration.ZERO), Codec.STRING);
    Function<List<String>, String> get =
        tags -> cache.getTagged("1", id -> Tagged.of("list", tags)).toString();
    Map.of(ids(0, 257), "the limit is 256", List.of("é".repeat(513)), "the limit is 1024")
        .forEach(
            (tags, complaint) -> {
              var error = assertThrows(LoadException.class, () -> get.apply(tags));
              assertTrue(error.getMessage().contains(complaint), error.getMessage());
            });
    assertEquals("LOADED list", get.apply(ids(0, 256)));
    guard.invalidateTag("255");
    assertEquals("LOADED list", get.apply(List.of("x".repeat(1024))));
    assertThrows(IllegalArgumentException.class, () -> guard.invalidateTag("x".repeat(1025)));
    assertThrows(IllegalArgumentException.class, () -> TagOptions.DEFAULT.withSoft(Duration.ZERO));
  }
}
