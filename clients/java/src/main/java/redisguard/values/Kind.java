package redisguard.values;

import java.util.Set;
import java.util.function.Function;

/**
 * A JDK class, whose fields are closed to us, as the parts that make another like it.
 *
 * @param make takes what {@code split} gave
 */
record Kind(
    Class<?> type,
    Function<Object, Object[]> split,
    Function<Object[], Object> make,
    Set<Trait> traits) {
  enum Trait {
    MUTABLE,
    /** It is made empty, and its items follow, so they may refer to it. */
    FILLED,
    /** Its order comes from the hash codes of its keys. */
    HASHED
  }

  /** The class is the sample's, since many have no public name. */
  @SuppressWarnings("unchecked")
  static <T> Kind of(
      T sample, Function<T, Object[]> split, Function<Object[], Object> make, Trait... traits) {
    return new Kind(sample.getClass(), it -> split.apply((T) it), make, Set.of(traits));
  }

  static <T, P> Kind ofOnePart(
      T sample, Function<T, P> part, Function<P, Object> make, Trait... traits) {
    return of(sample, it -> parts(part.apply(it)), parts -> make.apply(first(parts)), traits);
  }

  static Kind singleton(Object only) {
    return of(only, it -> parts(), none -> only);
  }

  static Object[] parts(Object... parts) {
    return parts;
  }

  @SuppressWarnings("unchecked")
  private static <P> P first(Object[] parts) {
    return (P) parts[0];
  }
}
