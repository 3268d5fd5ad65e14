package redisguard.client;

import redisguard.GuardException;

/** The codec refused a loaded row. That says nothing of the database. */
final class EncodeException extends GuardException {
  private static final long serialVersionUID = 1;

  EncodeException(String key, Exception cause) {
    super("cannot encode the value of " + key + ": " + cause, cause);
  }
}
