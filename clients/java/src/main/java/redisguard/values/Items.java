package redisguard.values;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** What a collection holds, in its order. A map's keys and values take turns. */
final class Items {
  private Items() {}

  static Object[] of(Object container) {
    if (container instanceof Collection<?> items) {
      return items.toArray();
    }
    List<Object> items = new ArrayList<>();
    ((Map<?, ?>) container).forEach((key, value) -> Collections.addAll(items, key, value));
    return items.toArray();
  }

  @SuppressWarnings("unchecked")
  static <T> T fill(T container, Object[] items) {
    if (container instanceof Map<?, ?> map) {
      for (int at = 0; at < items.length; at += 2) {
        ((Map<Object, Object>) map).put(items[at], items[at + 1]);
      }
    } else {
      Collections.addAll((Collection<Object>) container, items);
    }
    return container;
  }

  /** Empty for anything but a set or a map. */
  static Set<?> keys(Object value) {
    if (value instanceof Map<?, ?> map) {
      return map.keySet();
    }
    return value instanceof Set<?> set ? set : Set.of();
  }

  /** False if a hash code or a comparison has changed since a key was put in. */
  static boolean findsItsKeys(Object value) {
    Set<?> keys = keys(value);
    return keys.stream().allMatch(keys::contains);
  }

  static boolean areInOrder(Object container, Object[] items) {
    return Arrays.equals(of(container), items, (one, other) -> one == other ? 0 : 1);
  }
}
