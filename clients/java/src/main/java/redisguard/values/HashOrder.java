package redisguard.values;

import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** Finds, by trial, how to build a hash table that lists its items as another does. */
final class HashOrder {
  private static final int USUAL_CAPACITY = 16;

  /** Longer than any run of colliding keys that sound hash codes give. */
  private static final int MOST_TURNS = 64;

  private HashOrder() {}

  /** The usual one comes first: enums hash differently in each JVM, and will need the true one. */
  static int capacity(Object table, IntFunction<Object> make) {
    Object[] items = Items.of(table);
    int largest = 64 * Math.min(items.length + USUAL_CAPACITY, 1 << 20);
    return IntStream.concat(
            IntStream.of(USUAL_CAPACITY),
            IntStream.iterate(1, size -> size <= largest, size -> 2 * size))
        .filter(size -> Items.areInOrder(Items.fill(make.apply(size), items), items))
        .findFirst()
        .orElseThrow(HashOrder::lost);
  }

  /**
   * The order to give {@code Set.of} or {@code Map.of}. They list their table from some slot on, in
   * either direction, and colliding keys must go in as they did before.
   */
  static Object[] forImmutable(Object table, Function<Object[], Object> make) {
    Object[] items = Items.of(table);
    int width = table instanceof Map ? 2 : 1;
    int count = items.length / width;
    for (int turn = 0; turn <= Math.min(count, MOST_TURNS); turn++) {
      for (boolean isBackwards : List.of(false, true)) {
        Object[] tried = new Object[items.length];
        for (int at = 0; at < count; at++) {
          int from = Math.floorMod(isBackwards ? turn - 1 - at : at - turn, count);
          System.arraycopy(items, width * from, tried, width * at, width);
        }
        if (Items.areInOrder(make.apply(tried), items)) {
          return tried;
        }
      }
    }
    throw lost();
  }

  static NotStorable lost() {
    return new NotStorable(
        "would come back in another order. Use a LinkedHashSet or a LinkedHashMap");
  }
}
