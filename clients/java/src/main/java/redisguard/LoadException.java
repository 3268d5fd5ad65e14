package redisguard;

/** The loader threw the cause. Nothing was cached. */
public final class LoadException extends GuardException {
  private static final long serialVersionUID = 1;

  public LoadException(Throwable cause) {
    super("the loader failed: " + cause, cause);
  }
}
