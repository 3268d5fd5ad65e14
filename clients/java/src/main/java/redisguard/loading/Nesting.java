package redisguard.loading;

import static java.util.Objects.requireNonNullElse;

import java.util.Collection;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.Callable;

/**
 * What the loaders further up this thread's stack hold. A read among them must not wait for it.
 *
 * @param keys those whose reads this thread leads
 */
record Nesting(Set<String> keys, boolean hasOutageTurn) {
  private static final Nesting NONE = new Nesting(Set.of(), false);
  private static final ThreadLocal<Nesting> CURRENT = new ThreadLocal<>();

  static Nesting current() {
    return requireNonNullElse(CURRENT.get(), NONE);
  }

  /** The leader of any key may be waiting for our turn. */
  boolean couldWaitForItself(String key) {
    return hasOutageTurn || keys.contains(key);
  }

  static <T> T holding(Collection<String> keys, boolean hasOutageTurn, Callable<T> load)
      throws Exception {
    Nesting outer = current();
    Set<String> all = new HashSet<>(outer.keys);
    all.addAll(keys);
    CURRENT.set(new Nesting(all, outer.hasOutageTurn || hasOutageTurn));
    try {
      return load.call();
    } finally {
      if (outer == NONE) {
        CURRENT.remove();
      } else {
        CURRENT.set(outer);
      }
    }
  }
}
