package redisguard;

import java.util.List;
import java.util.Map;

/** Reads several rows in one query. It may run on a background thread. */
@FunctionalInterface
public interface BatchLoader<V> {
  /** Returns the rows by id, leaving out those that do not exist. */
  Map<String, V> load(List<String> ids) throws Exception;
}
