package redisguard.spring;

import java.util.List;

/** What the starter's annotations add to a {@code @Cacheable} method. */
public interface Extras {
  Extras NONE = new Extras() {};

  default boolean hasTags() {
    return false;
  }

  default List<String> tags(Object[] arguments, Object row) {
    return List.of();
  }

  /** Whether the method throws this for a row that does not exist. */
  default boolean meansNoRow(Exception error) {
    return false;
  }

  /** What it would have thrown for that id, or null if it returns null. */
  default Exception forNoRow(String id, Object[] arguments) {
    return null;
  }
}
