package redisguard;

/** Redis is down, silent or refusing writes. A write may or may not have happened: retry it. */
public final class UnavailableException extends GuardException {
  private static final long serialVersionUID = 1;

  public UnavailableException(String message, Throwable cause) {
    super(message, cause);
  }
}
