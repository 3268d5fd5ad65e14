package redisguard;

/** Reads one row from the database. It may run on a background thread. */
@FunctionalInterface
public interface Loader<V> {
  /** Returns null if there is no such row. */
  V load(String id) throws Exception;
}
