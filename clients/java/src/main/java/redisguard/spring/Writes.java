package redisguard.spring;

/** What one call of a method obliges us to write. */
public interface Writes {
  /** Runs before the method's work. */
  default void before() {}

  /** Runs once it has succeeded. */
  void after(Object row);

  /** Runs in place of that if its change may be undone, or was long ago. It only evicts. */
  default void inDoubt(Object row) {
    after(row);
  }
}
