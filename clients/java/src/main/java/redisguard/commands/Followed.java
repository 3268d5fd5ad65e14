package redisguard.commands;

/** Whether a cache's replies name a barrier. Until one with no value has come, that is unknown. */
public final class Followed {
  /** It stays, since a node that is new to a cluster may not know of the follower yet. */
  private volatile boolean wasNamed;

  private volatile boolean wasLeftOut;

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
