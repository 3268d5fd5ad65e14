package redisguard.values;

import static java.time.Duration.ofNanos;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Timestamp;
import java.time.DayOfWeek;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.Date;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.util.ObjectUtils;

/** Makes object graphs from a seed, and describes them by their public behaviour alone. */
final class Graphs {
  private final Random random;
  private final List<Node> nodes = new ArrayList<>();

  /** Keys whose hash codes are the same in every JVM, or, for enums, are not. */
  record Key(int number, String text) {}

  record Pair(Object left, Object right) {}

  enum Size {
    SMALL,
    LARGE {}
  }

  /** Equal by id, as an entity is, so it cannot be hashed until its fields are set. */
  static class Node {
    static final Comparator<Node> BY_ID = Comparator.comparing(node -> -node.id);

    Long id;
    Object held;
    transient Object derived;

    @Override
    public boolean equals(Object other) {
      return other instanceof Node node && id.equals(node.id);
    }

    @Override
    public int hashCode() {
      return id.hashCode();
    }
  }

  static class Subclass extends Node {}

  @SuppressWarnings("serial")
  static class Listing extends ArrayList<Object> {
    long total = 7;
  }

  Graphs(long seed) {
    random = new Random(seed);
  }

  @SafeVarargs
  private <T> T oneOf(Supplier<? extends T>... choices) {
    return choices[random.nextInt(choices.length)].get();
  }

  Object value(int depth) {
    return depth == 0
        ? scalar()
        : oneOf(
            this::scalar,
            () -> node(depth),
            () -> node(depth),
            () -> new Pair(value(depth - 1), random.nextBoolean() ? null : value(depth - 1)),
            () -> Optional.of(value(depth - 1)),
            () -> sequence(several(() -> value(depth - 1))),
            () -> set(several(this::key)),
            () -> map(several(this::key), depth),
            () -> ofNodes(several(() -> node(depth - 1))),
            () -> sorted(several(() -> "aAbB".substring(random.nextInt(4)))));
  }

  private Object scalar() {
    Instant time = Instant.ofEpochSecond(random.nextInt(), random.nextInt(1_000_000_000));
    return oneOf(
        random::nextLong,
        random::nextInt,
        () -> (short) random.nextInt(),
        () -> Double.longBitsToDouble(random.nextLong()),
        () -> -0f,
        () -> "é😀".repeat(random.nextInt(3)),
        () -> new BigDecimal(new BigInteger(random.nextInt(90), random), random.nextInt(9) - 3),
        () -> new UUID(random.nextLong(), random.nextLong()),
        () -> time,
        () -> time.atZone(ZoneId.of("Europe/Paris")),
        () -> time.atOffset(ZoneOffset.ofHours(8)),
        () -> LocalDateTime.ofInstant(time, ZoneOffset.UTC),
        () -> LocalDate.ofInstant(time, ZoneOffset.UTC),
        () -> Timestamp.from(time),
        () -> new java.sql.Date(time.toEpochMilli()),
        () -> Date.from(time),
        () -> ofNanos(random.nextLong()),
        () -> Size.values()[random.nextInt(2)],
        () -> new long[] {random.nextLong()},
        () -> new byte[random.nextInt(3)],
        () -> Locale.CANADA_FRENCH,
        () -> EnumSet.noneOf(Size.class),
        () -> new EnumMap<>(Map.of(DayOfWeek.MONDAY, 1)),
        Collections::emptyList);
  }

  private Object key() {
    return oneOf(
        () -> random.nextInt(100),
        () -> "k" + random.nextInt(100),
        () -> new Key(random.nextInt(9), "k"),
        () -> DayOfWeek.of(1 + random.nextInt(7)));
  }

  /** An earlier node makes a shared reference, or a cycle. */
  private Node node(int depth) {
    if (!nodes.isEmpty() && random.nextInt(3) == 0) {
      return nodes.get(random.nextInt(nodes.size()));
    }
    Node node = random.nextBoolean() ? new Node() : new Subclass();
    node.id = (long) random.nextInt();
    nodes.add(node);
    node.held = value(Math.max(0, depth - 1));
    node.derived = scalar();
    return node;
  }

  private <T> List<T> several(Supplier<T> item) {
    return Stream.generate(item).limit(random.nextInt(random.nextInt(8) == 0 ? 30 : 5)).toList();
  }

  private Object sequence(List<Object> items) {
    return oneOf(
        () -> items,
        () -> List.copyOf(items),
        () -> new ArrayList<>(items),
        () -> new LinkedList<>(items),
        () -> new ArrayDeque<>(items),
        () -> new ArrayList<>(items).subList(0, items.size() / 2),
        () -> Arrays.asList(items.toArray()),
        () -> Collections.unmodifiableList(items),
        () -> Items.fill(new Listing(), items.toArray()),
        items::toArray);
  }

  private Object set(List<Object> keys) {
    return oneOf(
        () -> new HashSet<>(keys),
        () -> Items.fill(new HashSet<>(random.nextInt(300)), keys.toArray()),
        () -> new LinkedHashSet<>(keys),
        () -> Set.copyOf(keys),
        () -> Collections.unmodifiableSet(new HashSet<>(keys)));
  }

  private Object map(List<Object> keys, int depth) {
    Map<Object, Object> map = oneOf(HashMap::new, LinkedHashMap::new, ConcurrentHashMap::new);
    keys.forEach(key -> map.put(key, value(depth - 1)));
    return oneOf(() -> map, () -> Map.copyOf(map), () -> Collections.unmodifiableMap(map));
  }

  private Object ofNodes(List<Node> members) {
    Collection<Node> set = oneOf(HashSet::new, LinkedHashSet::new, () -> new TreeSet<>(Node.BY_ID));
    set.addAll(members);
    return set;
  }

  private Object sorted(List<String> words) {
    Comparator<String> order =
        oneOf(
            () -> null,
            Comparator::<String>naturalOrder,
            Comparator::<String>reverseOrder,
            () -> String.CASE_INSENSITIVE_ORDER,
            String.CASE_INSENSITIVE_ORDER::reversed);
    TreeSet<String> set = new TreeSet<>(order);
    set.addAll(words);
    return oneOf(() -> set, () -> Collections.unmodifiableSet(set));
  }

  /** With {@code isOrdered} false it leaves out the order of what is hashed. */
  static String describe(Object value, boolean isOrdered) {
    return describe(value, isOrdered, isOrdered ? new IdentityHashMap<>() : null);
  }

  private static String describe(Object value, boolean isOrdered, Map<Node, Integer> seen) {
    if (value == null) {
      return "null";
    }
    Function<Object, String> each = part -> describe(part, isOrdered, seen);
    String type = value.getClass().getName();
    if (value instanceof Node node) {
      if (seen == null || seen.putIfAbsent(node, seen.size()) != null) {
        return type + node.id + (seen == null ? "" : "#" + seen.get(node));
      }
      return type + node.id + each.apply(node.held) + each.apply(node.derived);
    } else if (value instanceof Pair pair) {
      return "(" + each.apply(pair.left) + each.apply(pair.right) + ")";
    } else if (value instanceof Optional<?> optional) {
      return "?" + each.apply(optional.orElse(null));
    } else if (value.getClass().isArray()) {
      return type + each.apply(Arrays.asList(ObjectUtils.toObjectArray(value)));
    } else if (value instanceof Map<?, ?> map) {
      return type + list(map.keySet(), key -> key + "=" + each.apply(map.get(key)), isOrdered);
    } else if (value instanceof Set<?> set) {
      String order = set instanceof TreeSet<?> sorted ? "" + nameOf(sorted.comparator()) : "";
      boolean hasWords = set.stream().allMatch(String.class::isInstance) && !set.isEmpty();
      Function<Object, String> member = item -> each.apply(item) + set.contains(item);
      return type + order + (hasWords && set.contains("b")) + list(set, member, isOrdered);
    } else if (value instanceof Collection<?> items) {
      return type + (items instanceof Listing it ? it.total : "") + list(items, each, true);
    }
    return type + (value instanceof Date date ? date.getTime() + " " : "") + value;
  }

  private static Object nameOf(Comparator<?> order) {
    return order == Node.BY_ID ? "by id" : order == null ? null : order.getClass();
  }

  private static String list(Collection<?> items, Function<Object, String> each, boolean ordered) {
    Stream<String> all = items.stream().map(each);
    return (ordered ? all : all.sorted()).toList().toString();
  }
}
