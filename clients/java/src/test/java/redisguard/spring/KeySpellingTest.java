package redisguard.spring;

import static java.util.Objects.requireNonNullElse;
import static java.util.stream.Collectors.joining;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.time.LocalDate;
import java.util.Arrays;
import java.util.Date;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.cache.interceptor.SimpleKey;

class KeySpellingTest {
  record Pair(String left, String right) {}

  static class Handwritten {
    final String left;
    final String right;

    Handwritten(String left, String right) {
      this.left = left;
      this.right = right;
    }

    @Override
    public String toString() {
      return left + ", " + right;
    }
  }

  @Test
  void unambiguousKeysKeepTheirToString() {
    for (Object key :
        List.of(
            7L,
            "a, b",
            UUID.randomUUID(),
            LocalDate.EPOCH,
            new Date(1000),
            SimpleKey.EMPTY,
            new SimpleKey("a,b", 7, null, new int[] {1, 2}, List.of("x")),
            new Pair("a", "b c"),
            Map.of("a", 1),
            new Handwritten("a", "b"))) {
      assertEquals(key.toString(), KeySpelling.of(key));
    }
  }

  @Test
  void unequalKeysDiffer() {
    Random random = new Random(1);
    Map<String, Object> seen = new HashMap<>();
    for (int round = 0; round < 200_000; round++) {
      Object key = requireNonNullElse(key(random, 2), "");
      assertEquals(key, requireNonNullElse(seen.putIfAbsent(KeySpelling.of(key), key), key));
    }
    assertNotEquals(
        KeySpelling.of(new Pair("a, right=b", "c")), KeySpelling.of(new Pair("a", "b, right=c")));
    assertNotEquals(KeySpelling.of(new Date(1000)), KeySpelling.of(new Date(1001)));
  }

  private static Object key(Random random, int depth) {
    String[] pieces = {"a", ", ", "[", "]", "\"", "\\", "null", "SimpleKey "};
    int kind = random.nextInt(depth == 0 ? 6 : 12);
    if (kind < 6) {
      Stream<String> text =
          random.ints(random.nextInt(4), 0, pieces.length).mapToObj(at -> pieces[at]);
      return kind == 0 ? null : text.collect(joining());
    }
    Object[] parts =
        Stream.generate(() -> key(random, depth - 1)).limit(random.nextInt(3)).toArray();
    return kind < 9 ? new SimpleKey(parts) : Arrays.asList(parts);
  }

  @Test
  void equalSetsAgree() {
    assertEquals(
        KeySpelling.of(new LinkedHashSet<>(List.of(1, 2))),
        KeySpelling.of(new LinkedHashSet<>(List.of(2, 1))));
  }

  @Test
  void keyThatCannotBeSpeltSafelyIsRefused() {
    for (Object key : List.of(new Handwritten("a, b", "c"), new SimpleKey(new Object(), 1))) {
      assertThrows(IllegalArgumentException.class, () -> KeySpelling.of(key));
    }
  }
}
