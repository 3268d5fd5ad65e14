package redisguard.commands;

/**
 * Whether a cache's replies name a barrier. Until one with no value has come, that is unknown. It
 * is remembered: a node that has restarted empty, or is new to a cluster, does not know.
 */
public final class Followed {
  private volatile boolean wasNamed;
  private volatile boolean wasLeftOut;
  private volatile String prefix = "";

  /** The key's followed prefix or null, given its reply's name. An empty one ends the following. */
  String prefixOf(String key, String named) {
    if (named != null && !named.equals(prefix)) {
      prefix = named;
      wasNamed = !named.isEmpty();
    }
    String known = prefix;
    return !known.isEmpty() && key.startsWith(known) ? known : null;
  }

  /** Takes what one reply with no value has said. */
  public void note(boolean namesBarrier) {
    if (namesBarrier && !wasNamed) {
      wasNamed = true;
    } else if (!namesBarrier && !wasLeftOut) {
      wasLeftOut = true;
    }
  }

  public boolean isCertain() {
    return wasNamed;
  }

  public boolean isPossible() {
    return !wasLeftOut || wasNamed;
  }
}
