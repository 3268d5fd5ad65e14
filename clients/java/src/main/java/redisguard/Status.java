package redisguard;

/** How a read ended. */
public enum Status {
  /** A fresh cached value. */
  HIT,
  /** A value past its freshness, or one served from the local cache in an outage. */
  STALE,
  /** A value that a loader in this process has just read. */
  LOADED,
  /** The database has no such row. */
  NULL,
  /** The filter knows no such id. */
  ABSENT,
  /** The id breaks its policy's pattern. */
  INVALID,
  /** Another caller was still loading when the wait ran out. */
  BUSY,
  /** The last load failed, or the breaker is open. */
  FAILED,
  /** A budget is spent: the server's, or this client's in an outage. */
  LIMITED,
  /** The defence wants this caller verified. */
  CHALLENGE;

  /** Whether the read was turned away, which says nothing of the row's existence. */
  public boolean isRefusal() {
    return this == BUSY || this == FAILED || this == LIMITED || this == CHALLENGE;
  }
}
