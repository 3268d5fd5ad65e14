package redisguard;

/** The base of this library's errors. By itself: an error reply, or an interrupted call. */
public class GuardException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public GuardException(String message, Throwable cause) {
    super(message, cause);
  }
}
