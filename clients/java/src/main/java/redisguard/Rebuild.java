package redisguard;

/** How a filter's rebuild ended. */
public enum Rebuild {
  /** The new generation is gating. */
  COMMITTED,
  /** Another instance is rebuilding. The ids were not read. */
  BUSY,
  /** There were no ids, so nothing was committed: an empty filter would turn every read away. */
  EMPTY
}
