package redisguard.values;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.Serializable;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.DayOfWeek;
import java.util.ArrayList;
import java.util.Calendar;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TimeZone;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.util.LinkedCaseInsensitiveMap;

class ObjectCodecTest {
  private static final int SEEDS = 3000;
  private static final AtomicBoolean HAS_RUN = new AtomicBoolean();

  private final ObjectCodec codec = codec(Object.class);

  static class Coupon {
    static final Coupon NONE = new Coupon();
    static final String SECRET = "secret";

    Object note;
  }

  static class Halved extends Coupon {}

  static class Gadget implements Serializable {
    private static final long serialVersionUID = 1;

    static {
      HAS_RUN.set(true);
    }
  }

  record Taxed(int cents) {
    Taxed {
      cents += 7;
    }
  }

  static class Hashed {
    final Object key;
    final int hash;

    Hashed(Object key) {
      this.key = key;
      hash = key.hashCode();
    }
  }

  record Line(String name, List<BigDecimal> prices) {}

  private static ObjectCodec codec(Class<?> type, Class<?>... arguments) {
    return new ObjectCodec(new Classes(), type, List.of(arguments));
  }

  private static ObjectCodec forGraphs() {
    return codec(
        Object.class,
        Graphs.Node.class,
        Graphs.Pair.class,
        Graphs.Key.class,
        Graphs.Size.class,
        Graphs.Listing.class);
  }

  private Object copy(Object value) throws Exception {
    return codec.decode(codec.encode(value));
  }

  private String whyNot(Object note) {
    Coupon coupon = new Coupon();
    coupon.note = note;
    String message = assertThrows(NotStorable.class, () -> codec.encode(coupon)).getMessage();
    assertTrue(message.length() < 200, message);
    return message.replace(ObjectCodecTest.class.getName() + "$", "");
  }

  @Test
  void generatedGraphsComeBackTheSameOrAreDeclined() throws Exception {
    List<String> declined = new ArrayList<>();
    for (int seed = 0; seed < SEEDS; seed++) {
      Object value = new Graphs(seed).value(3);
      try {
        Object copy = forGraphs().decode(codec.encode(value));
        assertEquals(Graphs.describe(value, true), Graphs.describe(copy, true), "seed " + seed);
      } catch (NotStorable e) {
        declined.add(seed + ": " + e.getMessage());
      }
    }
    assertTrue(declined.size() < SEEDS / 100, declined.size() + " " + declined);
  }

  /** Its enums hash differently, and Set.of has another order. */
  @Test
  void anotherJvmReadsWhatItsOwnLoadWouldGive(@TempDir Path dir) throws Exception {
    String java = ProcessHandle.current().info().command().orElseThrow();
    String classPath = System.getProperty("java.class.path");
    var writer = new ProcessBuilder(java, "-cp", classPath, getClass().getName(), dir.toString());
    assertEquals(0, writer.redirectErrorStream(true).start().waitFor());
    List<Path> files;
    try (Stream<Path> listed = Files.list(dir)) {
      files = listed.toList();
    }
    assertTrue(files.size() > 450);
    for (Path file : files) {
      Object own = new Graphs(Long.parseLong(file.getFileName().toString())).value(3);
      Object read = forGraphs().decode(Files.readAllBytes(file));
      assertEquals(Graphs.describe(own, false), Graphs.describe(read, false), file.toString());
    }
  }

  /** The other JVM. */
  public static void main(String[] args) throws IOException {
    for (int seed = 0; seed < 500; seed++) {
      try {
        Files.write(Path.of(args[0], "" + seed), forGraphs().encode(new Graphs(seed).value(3)));
      } catch (NotStorable e) {
        continue;
      }
    }
  }

  @Test
  void damagedBytesThrowNoError() {
    Random random = new Random(1);
    int refused = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
      byte[] bytes = codec.encode(List.of(new Graphs(seed).value(1), "end"));
      bytes[random.nextInt(bytes.length)] = (byte) random.nextInt();
      try {
        codec.decode(bytes);
      } catch (ReflectiveOperationException | RuntimeException e) {
        refused++;
      }
    }
    assertTrue(refused > SEEDS / 4, refused + " refused");
  }

  @Test
  void whatWouldDifferIsDeclinedAndItsFieldNamed() {
    assertEquals("Taxed.cents would come back changed", whyNot(new Taxed(1)));
    assertEquals("Coupon.note would come back changed", whyNot("lone " + (char) 0xd800));
    assertEquals(
        "Coupon.note holds a java.lang.Thread, which cannot be copied", whyNot(new Thread()));
    assertTrue(whyNot(new TreeSet<>(Comparator.comparing(String::length))).contains("lambda"));
    for (int round = 0; round < 20; round++) {
      assertTrue(whyNot(new HashSet<>(List.of(new Coupon(), new Coupon()))).contains("order"));
    }
    assertTrue(whyNot(new Hashed(List.of(DayOfWeek.MONDAY))).contains("differ in each JVM"));
    Object chain = "end";
    for (int link = 0; link < 100_000; link++) {
      chain = List.of(chain);
    }
    assertEquals("Coupon.note is nested more than 400 deep", whyNot(chain));
  }

  @Test
  void viewsEntriesAndOldDatesAreCached() throws Exception {
    List<Object> values = new ArrayList<>(List.of(StandardCharsets.UTF_8));
    values.add(Calendar.getInstance(TimeZone.getTimeZone("Asia/Tokyo"), Locale.FRANCE));
    Map<String, Integer> rows = Map.of("b", 1, "a", 2);
    for (var map : List.of(new HashMap<>(rows), new LinkedHashMap<>(rows), new TreeMap<>(rows))) {
      values.add(map instanceof TreeMap ? map : map.keySet());
      values.addAll(map.entrySet());
    }
    for (Object value : values) {
      assertEquals(value, copy(value));
      assertEquals(value.getClass(), copy(value).getClass());
    }
    assertEquals("a".hashCode(), ((Hashed) copy(new Hashed("a"))).hash);
    Pattern pattern = (Pattern) copy(Pattern.compile("a", Pattern.CASE_INSENSITIVE));
    assertTrue(pattern.matcher("A").find());
  }

  @Test
  @SuppressWarnings("unchecked")
  void behaviourThatNoItemShowsIsKept() throws Exception {
    assertSame(Coupon.NONE, copy(Coupon.NONE));
    assertFalse(((List<?>) copy(Stream.of(1, 2, 3).toList())).contains(null));
    assertThrows(NullPointerException.class, () -> ((List<?>) copy(List.of(1))).contains(null));
    var byAccess = new LinkedHashMap<Integer, Integer>(16, 0.75f, true);
    List.of(1, 2).forEach(key -> byAccess.put(key, key));
    var copied = (Map<Integer, Integer>) copy(byAccess);
    copied.get(1);
    assertEquals("{2=2, 1=1}", copied.toString());
    var row = new LinkedCaseInsensitiveMap<Long>();
    row.put("ID", 7L);
    assertEquals(7L, ((Map<String, ?>) copy(row)).get("id"));
  }

  @Test
  void storedDataChoosesNoClassThatTheApplicationDoesNotCache() throws Exception {
    byte[] halved = codec.encode(List.of(new Halved()));
    assertInstanceOf(
        Halved.class, ((List<?>) codec(List.class, Coupon.class).decode(halved)).get(0));
    assertThrows(IllegalArgumentException.class, () -> codec(List.class).decode(halved));
    byte[] gadget = replace(halved, "Halved", "Gadget");
    var error = assertThrows(RuntimeException.class, () -> codec(Coupon.class).decode(gadget));
    assertTrue(error.getMessage().startsWith("nothing in this application"), error.getMessage());
    assertFalse(HAS_RUN.get());
    byte[] secret = replace(codec.encode(Coupon.NONE), "\bNONE", "\fSECRET");
    assertThrows(NullPointerException.class, () -> codec.decode(secret));
  }

  @Test
  void changedClassOrTypeIsRefused() {
    byte[] renamed = replace(codec.encode(new Halved()), "Halved", "Coupon");
    var error = assertThrows(RuntimeException.class, () -> codec(Coupon.class).decode(renamed));
    assertTrue(error.getMessage().endsWith("has changed"), error.getMessage());
    byte[] texts = codec(List.class, String.class).encode(List.of("a"));
    assertThrows(RuntimeException.class, () -> codec(List.class, Long.class).decode(texts));
    assertThrows(RuntimeException.class, () -> codec(Set.class, String.class).decode(texts));
  }

  @Test
  void onlyWhatNobodyCanChangeIsImmutable() {
    assertTrue(codec.isImmutable(codec.encode(new Line("a", List.of(BigDecimal.ONE)))));
    for (Object value : List.of(new Line("a", new ArrayList<>()), new Coupon(), new int[0])) {
      assertFalse(codec.isImmutable(codec.encode(List.of(value))), value.toString());
    }
  }

  private static byte[] replace(byte[] bytes, String text, String other) {
    return new String(bytes, ISO_8859_1).replace(text, other).getBytes(ISO_8859_1);
  }
}
