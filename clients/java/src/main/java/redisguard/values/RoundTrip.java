package redisguard.values;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.stream.IntStream;
import redisguard.Codec;

/**
 * Checks that an application's codec loses nothing. A collection or a whole number may come back in
 * another class, and transient fields do not count.
 */
public final class RoundTrip {
  private static final Set<Class<?>> WHOLE_NUMBERS =
      Set.of(Byte.class, Short.class, Integer.class, Long.class, BigInteger.class);

  /** The pairs that are being compared, so that a cycle ends. */
  private final Map<Object, Object> open = new IdentityHashMap<>();

  private RoundTrip() {}

  /** The value's bytes. Throws {@link IllegalArgumentException}, with the field, if it changes. */
  public static <V> byte[] encode(Codec<V> codec, V value) throws Exception {
    byte[] bytes = codec.encode(value);
    if (bytes != null && !(codec instanceof ObjectCodec) && codec != Codec.BYTES) {
      String path = new RoundTrip().difference(value, codec.decode(bytes));
      if (path != null) {
        throw new IllegalArgumentException("its codec would change value" + path);
      }
    }
    return bytes;
  }

  /** The path of the first difference, or null. */
  private String difference(Object given, Object copy) throws IllegalAccessException {
    if (given == null || copy == null) {
      return given == copy ? null : "";
    }
    if (given == copy || open.put(given, copy) == copy) {
      return null;
    }
    try {
      return differenceInside(given, copy);
    } finally {
      open.remove(given);
    }
  }

  private String differenceInside(Object given, Object copy) throws IllegalAccessException {
    Class<?> type = given.getClass();
    if (given instanceof Map<?, ?> map && copy instanceof Map<?, ?> other) {
      boolean isOrdered = map instanceof LinkedHashMap || map instanceof SortedMap;
      return ofItems(pairs(map), pairs(other), isOrdered);
    }
    if (given instanceof Collection<?> items && copy instanceof Collection<?> others) {
      boolean isOrdered =
          !(items instanceof Set) || items instanceof LinkedHashSet || items instanceof SortedSet;
      return ofItems(new ArrayList<>(items), new ArrayList<>(others), isOrdered);
    }
    if (WHOLE_NUMBERS.contains(type) && WHOLE_NUMBERS.contains(copy.getClass())) {
      return given.toString().equals(copy.toString()) ? null : "";
    }
    if (type != copy.getClass()) {
      return "";
    }
    if (given instanceof byte[] bytes) {
      return Arrays.equals(bytes, (byte[]) copy) ? null : "";
    }
    if (type.isArray()) {
      return ofItems(items(given), items(copy), true);
    }
    if (given instanceof Optional<?> optional) {
      return difference(optional.orElse(null), ((Optional<?>) copy).orElse(null));
    }
    if (isOpaque(type)) {
      return given.equals(copy) || given.toString().equals(copy.toString()) ? null : "";
    }
    return ofFields(given, copy);
  }

  /** The JDK's fields are closed to us, and Protocol Buffers keep lazy state in theirs. */
  private static boolean isOpaque(Class<?> type) {
    return type != Object.class
        && (!type.getModule().isOpen(type.getPackageName(), RoundTrip.class.getModule())
            || type.getSuperclass().getName().startsWith("com.google.protobuf."));
  }

  private String ofFields(Object given, Object copy) throws IllegalAccessException {
    for (Class<?> type = given.getClass(); type != null; type = type.getSuperclass()) {
      for (Field field : type.getDeclaredFields()) {
        boolean isKept = (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0;
        if (isKept && !field.isSynthetic() && field.trySetAccessible()) {
          String path = difference(field.get(given), field.get(copy));
          if (path != null) {
            return "." + field.getName() + path;
          }
        }
      }
    }
    return null;
  }

  private String ofItems(List<?> given, List<?> copies, boolean isOrdered)
      throws IllegalAccessException {
    if (given.size() != copies.size()) {
      return "";
    }
    if (!isOrdered) {
      // Equal items then stand in the same places, as a rule, and the search below is short.
      given.sort((one, other) -> Integer.compare(hash(one), hash(other)));
      copies.sort((one, other) -> Integer.compare(hash(one), hash(other)));
    }
    for (int at = 0; at < given.size(); at++) {
      String path = difference(given.get(at), copies.get(at));
      for (int other = 0; path != null && !isOrdered && other < copies.size(); other++) {
        path = difference(given.get(at), copies.get(other)) == null ? null : path;
      }
      if (path != null) {
        return "[" + (isOrdered ? at : "") + "]" + path;
      }
    }
    return null;
  }

  private static int hash(Object item) {
    Object key = item instanceof Pair pair ? pair.key : item;
    return key == null ? 0 : key.hashCode();
  }

  private record Pair(Object key, Object value) {}

  private static List<Pair> pairs(Map<?, ?> map) {
    List<Pair> pairs = new ArrayList<>();
    map.forEach((key, value) -> pairs.add(new Pair(key, value)));
    return pairs;
  }

  private static List<Object> items(Object array) {
    return IntStream.range(0, Array.getLength(array)).mapToObj(at -> Array.get(array, at)).toList();
  }
}
