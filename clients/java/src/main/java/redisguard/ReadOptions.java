package redisguard;

/**
 * What one read asks for.
 *
 * @param fresh never take a stale value, nor one from the local cache
 * @param caller who is asking, for the policy's defence; null for a verified user
 */
public record ReadOptions(boolean fresh, String caller) {
  public static final ReadOptions DEFAULT = new ReadOptions(false, null);
  public static final ReadOptions FRESH = new ReadOptions(true, null);

  public ReadOptions withCaller(String name) {
    return new ReadOptions(fresh, name);
  }
}
