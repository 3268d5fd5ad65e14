package redisguard.values;

import static redisguard.values.Kind.Trait.FILLED;
import static redisguard.values.Kind.Trait.HASHED;
import static redisguard.values.Kind.Trait.MUTABLE;
import static redisguard.values.Kind.of;
import static redisguard.values.Kind.ofOnePart;
import static redisguard.values.Kind.parts;
import static redisguard.values.Kind.singleton;

import java.time.DayOfWeek;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.PriorityQueue;
import java.util.RandomAccess;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.Stack;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.Vector;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The JDK's collections and maps. */
@SuppressWarnings({"unchecked", "rawtypes", "cast"})
final class Containers {
  /** So that stored data cannot ask for a table that fills the heap. */
  private static final int LARGEST_CAPACITY = 1 << 22;

  static final List<Kind> ALL =
      List.of(
          filled(ArrayList::new),
          filled(LinkedList::new),
          filled(ArrayDeque::new),
          filled(Vector::new),
          filled(Stack::new),
          filled(LinkedHashSet::new),
          filled(CopyOnWriteArrayList::new),
          filled(CopyOnWriteArraySet::new),
          filled(ConcurrentLinkedQueue::new),
          filled(ConcurrentLinkedDeque::new),
          ofOnePart(
              new LinkedHashMap<>(),
              Containers::isInAccessOrder,
              isByAccess -> new LinkedHashMap<>(16, 0.75f, isByAccess),
              MUTABLE,
              FILLED),
          hashed(HashSet::new),
          hashed(HashMap::new),
          hashed(ConcurrentHashMap::new),
          sorted(new TreeSet<>(), TreeSet::comparator, TreeSet::new),
          sorted(new TreeMap<>(), TreeMap::comparator, TreeMap::new),
          sorted(new PriorityQueue<>(), PriorityQueue::comparator, PriorityQueue::new),
          sorted(new ConcurrentSkipListSet<>(), SortedSet::comparator, ConcurrentSkipListSet::new),
          sorted(new ConcurrentSkipListMap<>(), SortedMap::comparator, ConcurrentSkipListMap::new),
          ofEnums(EnumSet.noneOf(DayOfWeek.class), type -> EnumSet.noneOf(type)),
          ofEnums(EnumSet.noneOf(Character.UnicodeScript.class), type -> EnumSet.noneOf(type)),
          ofEnums(new EnumMap<>(DayOfWeek.class), type -> new EnumMap(type)),
          of(List.of(0), List::toArray, List::of),
          of(List.of(), Containers::markedItems, Containers::listOf),
          immutable(Set.of(0), Set::of),
          immutable(Set.of(), Set::of),
          immutable(Map.of(0, 0), Containers::mapOf),
          immutable(Map.of(), Containers::mapOf),
          singleton(Collections.emptyList()),
          singleton(Collections.emptySet()),
          singleton(Collections.emptyMap()),
          of(Collections.singletonList(0), Items::of, it -> Collections.singletonList(it[0])),
          of(Collections.singleton(0), Items::of, it -> Collections.singleton(it[0])),
          of(
              Collections.singletonMap(0, 0),
              Items::of,
              it -> Collections.singletonMap(it[0], it[1])),
          view(Arrays::asList),
          view(it -> Items.fill(new ArrayList<>(), it).subList(0, it.length)),
          view(it -> Stream.of(it).toList().subList(0, it.length)),
          view(it -> byIndex(new HashMap<>(), it).values()),
          view(it -> byIndex(new LinkedHashMap<>(), it).values()),
          view(it -> byIndex(new TreeMap<>(), it).values()),
          view(it -> byKey(new HashMap<>(), it).keySet()),
          view(it -> byKey(new LinkedHashMap<>(), it).keySet()),
          view(it -> Items.fill(ConcurrentHashMap.newKeySet(), it)),
          entry(HashMap::new),
          entry(LinkedHashMap::new),
          entry(() -> new TreeMap<>((one, other) -> 0)),
          wrapper((Collection<?>) List.of(), Collections::unmodifiableCollection),
          wrapper((List<?>) List.of(), Collections::unmodifiableList),
          wrapper((List<?>) new LinkedList<>(), Collections::unmodifiableList),
          wrapper((Set<?>) Set.of(), Collections::unmodifiableSet),
          wrapper((Map<?, ?>) Map.of(), Collections::unmodifiableMap),
          wrapper((SortedSet<?>) new TreeSet<>(), Collections::unmodifiableSortedSet),
          wrapper((NavigableSet<?>) new TreeSet<>(), Collections::unmodifiableNavigableSet),
          wrapper((SortedMap<?, ?>) new TreeMap<>(), Collections::unmodifiableSortedMap),
          wrapper((NavigableMap<?, ?>) new TreeMap<>(), Collections::unmodifiableNavigableMap),
          wrapper((List<?>) List.of(), Collections::synchronizedList),
          wrapper((Set<?>) Set.of(), Collections::synchronizedSet),
          wrapper((Map<?, ?>) Map.of(), Collections::synchronizedMap));

  private Containers() {}

  private static Kind filled(Supplier<Object> make) {
    return of(make.get(), it -> parts(), none -> make.get(), MUTABLE, FILLED);
  }

  private static Kind hashed(IntFunction<Object> make) {
    return ofOnePart(
        make.apply(0),
        it -> HashOrder.capacity(it, make),
        capacity -> make.apply(Math.min(capacity, LARGEST_CAPACITY)),
        MUTABLE,
        FILLED,
        HASHED);
  }

  private static <T> Kind sorted(
      T sample, Function<T, Comparator> comparator, Function<Comparator, Object> make) {
    return ofOnePart(sample, comparator, make, MUTABLE, FILLED);
  }

  private static Kind ofEnums(Object sample, Function<Class, Object> make) {
    return ofOnePart(sample, Insides::enumType, make, MUTABLE, FILLED);
  }

  private static Kind immutable(Object sample, Function<Object[], Object> make) {
    return of(sample, it -> HashOrder.forImmutable(it, make), make, HASHED);
  }

  /** It comes back with a collection of its own behind it. */
  private static Kind view(Function<Object[], Object> make) {
    return of(make.apply(parts(0)), Items::of, make, MUTABLE);
  }

  /** It comes back in a map of its own. */
  private static Kind entry(Supplier<Map<Object, Object>> map) {
    Function<Object[], Map.Entry<?, ?>> make =
        it -> Items.fill(map.get(), it).entrySet().iterator().next();
    return of(make.apply(parts(0, 0)), Compounds::keyAndValue, make::apply, MUTABLE);
  }

  private static <T> Kind wrapper(T empty, Function<T, Object> wrap) {
    return ofOnePart(wrap.apply(empty), it -> (T) backing(it), wrap);
  }

  /** Behind a wrapper no class shows, so another collection of that order will do. */
  private static Object backing(Object wrapper) {
    Object inner = Insides.backing(wrapper);
    boolean looksKeysUpItsOwnWay =
        inner instanceof SortedSet
            || inner instanceof SortedMap
            || inner instanceof IdentityHashMap;
    Kind kind = Tags.kindOf(inner.getClass());
    if (!Layout.isJdks(inner.getClass())
        || looksKeysUpItsOwnWay
        || kind != null && !kind.traits().contains(HASHED)) {
      return inner;
    }
    Object empty = wrapper instanceof Map ? new LinkedHashMap<>() : new LinkedHashSet<>();
    if (!(wrapper instanceof Map || wrapper instanceof Set)) {
      empty = wrapper instanceof RandomAccess ? new ArrayList<>() : new LinkedList<>();
    }
    return Items.fill(empty, Items.of(wrapper));
  }

  private static boolean isInAccessOrder(LinkedHashMap<Object, Object> map) {
    Map<Object, Object> empty = (Map<Object, Object>) map.clone();
    empty.clear();
    Items.fill(empty, parts(1, 1, 2, 2)).get(1);
    return empty.keySet().iterator().next().equals(2);
  }

  /** A stream's list is of the same class as {@code List.of}'s, but takes null. */
  private static Object[] markedItems(List<Object> list) {
    boolean takesNull = list.stream().anyMatch(Objects::isNull) || List.copyOf(list) != list;
    return Stream.concat(Stream.of(takesNull), list.stream()).toArray();
  }

  private static Object listOf(Object[] marked) {
    Object[] items = Arrays.copyOfRange(marked, 1, marked.length);
    return (Boolean) marked[0] ? Stream.of(items).toList() : List.of(items);
  }

  private static Object mapOf(Object[] items) {
    return Map.copyOf(Items.fill(new LinkedHashMap<>(), items));
  }

  private static Map<Object, Object> byKey(Map<Object, Object> map, Object[] keys) {
    Stream.of(keys).forEach(key -> map.put(key, true));
    return map;
  }

  private static Map<Integer, Object> byIndex(Map<Integer, Object> map, Object[] values) {
    IntStream.range(0, values.length).forEach(index -> map.put(index, values[index]));
    return map;
  }
}
