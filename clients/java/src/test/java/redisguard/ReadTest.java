package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ReadTest extends OneServer {
  @Test
  void emptyBinaryAndNullLookingValuesAreValues() {
    var blobs = closing(client().connect()).cache(ORDERS, Codec.BYTES);
    for (byte[] value : List.of(new byte[0], "NULL".getBytes(UTF_8), new byte[] {0, -1, 13, 10})) {
      String id = "né {" + Arrays.toString(value).replace(" ", "");
      blobs.get(id, same -> value);
      Outcome<byte[]> outcome = blobs.get(id, same -> null);
      assertEquals(Status.HIT, outcome.status());
      assertArrayEquals(value, outcome.value().orElseThrow());
    }
  }

  @Test
  void mistakesAreNamed() {
    Guard guard = closing(client().connect());
    var numbers =
        guard.cache(
            ORDERS,
            Codec.<Integer>of(n -> new byte[0], b -> Integer.valueOf(new String(b, UTF_8))));
    redis.call("SET order:1 text");
    redis.call("LPUSH order:2 item");
    assertMentions("cannot encode the value of order:1", () -> numbers.get("1", id -> 1));
    assertMentions("GUARD.GET order:2: WRONGTYPE", () -> numbers.get("2", id -> 1));
    assertMentions("valid Unicode", () -> numbers.get("a" + Character.MIN_SURROGATE, id -> 1));
    assertMentions("has no filter", () -> numbers.rebuildFilter(SMALL, Stream::empty));
    assertMentions("nullTtl must be at most", () -> ORDERS.nullTtl(ofMinutes(6)));
    assertMentions("shards must be positive", () -> ORDERS.shards(0));
    guard.close();
    assertMentions("closed", () -> numbers.get("3", id -> 1));
  }

  private static void assertMentions(String text, Runnable mistake) {
    String message = assertThrows(RuntimeException.class, mistake::run).getMessage();
    assertTrue(message.contains(text), message);
  }

  @Test
  void callerNamedFilterReadsUnderNarrowAcl() {
    redis.call("ACL SETUSER app on >pw ~order:* ~orders +@all");
    GuardBuilder app = patient(redis.url().replace("//", "//app:pw@"));
    ReadOptions read = ReadOptions.FRESH.withCaller("filter");
    assertEquals("LOADED one", cache(app, ORDERS).get("1", read, db::load).toString());
    assertEquals("LOADED two", cache(app, FILTERED).get("2", read, db::load).toString());
  }
}
