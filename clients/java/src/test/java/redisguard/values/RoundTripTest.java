package redisguard.values;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.annotation.JsonIgnore;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigDecimal;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import redisguard.CacheOptions;
import redisguard.Codec;
import redisguard.Guard;
import redisguard.GuardException;
import redisguard.Status;

class RoundTripTest {
  private static final ObjectMapper JSON = new ObjectMapper();

  record Row(List<Object> any, Set<String> names, @JsonIgnore String secret) {}

  private static <V> Codec<V> json(Class<V> type) {
    return Codec.of(JSON::writeValueAsBytes, bytes -> JSON.readValue(bytes, type));
  }

  private static void assertChanges(String path, Row row) {
    try (Guard guard = Guard.inMemory().connect()) {
      var rows = guard.cache(CacheOptions.prefix("row:"), json(Row.class));
      String message = assertThrows(GuardException.class, () -> rows.get("1", id -> row)) + "";
      assertTrue(message.endsWith("would change value" + path), message);
      assertEquals(Status.LOADED, rows.get("1", id -> new Row(null, null, null)).status());
    }
  }

  @Test
  void whatCodecWouldLoseFailsTheCallAndStartsNoBackOff() {
    assertChanges(".secret", new Row(List.of(), Set.of(), "hash"));
    assertChanges(".any[1]", new Row(List.of(1, new BigDecimal("5.00")), Set.of(), null));
    assertChanges(".any[0][].key", new Row(List.of(Map.of(7, "seven")), Set.of(), null));
    assertChanges(".names[0]", new Row(null, new LinkedHashSet<>(List.of("b", "a")), null));
    assertThrows(IllegalArgumentException.class, () -> RoundTrip.encode(Codec.STRING, "\ud800"));
  }

  @Test
  void plainDataPassesUnlessOneLeafWouldChange() throws Exception {
    for (int seed = 0; seed < 500; seed++) {
      Object plain = tree(new Random(seed), 4, 1_790_000_000_000_000_123L);
      assertEquals(
          JSON.writeValueAsString(plain),
          new String(RoundTrip.encode(json(Object.class), plain), "UTF-8"));
      Object lossy = tree(new Random(seed), 4, new BigDecimal("0.10"));
      assertThrows(
          IllegalArgumentException.class, () -> RoundTrip.encode(json(Object.class), lossy));
    }
  }

  /** Lists and maps of plain data, with this leaf somewhere among them. */
  private static Object tree(Random random, int depth, Object leaf) {
    if (depth == 0) {
      return leaf;
    }
    List<Object> others = List.of(5L, "text", true, 0.5);
    int size = 1 + random.nextInt(4);
    int place = random.nextInt(size);
    List<Object> items =
        IntStream.range(0, size)
            .mapToObj(n -> tree(random, depth - 1, n == place ? leaf : others.get(n)))
            .toList();
    Map<String, Object> map = new HashMap<>();
    items.forEach(item -> map.put(map.size() + "-" + random.nextInt(), item));
    return random.nextBoolean() ? items : map;
  }
}
