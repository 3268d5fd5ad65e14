package redisguard;

/** A lock was not won in time, or was lost while its holder worked. */
public final class LockException extends GuardException {
  private static final long serialVersionUID = 1;

  public LockException(String message) {
    super(message, null);
  }
}
