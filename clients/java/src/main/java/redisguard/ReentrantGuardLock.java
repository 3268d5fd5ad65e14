package redisguard;

import java.util.concurrent.locks.Lock;

/**
 * A lock that a thread owns, and may take again. It is renewed until that thread has unlocked it as
 * often as it locked it, or has ended. It has no conditions.
 *
 * <p>Taking it throws {@link UnavailableException} if Redis is unavailable. Taking it again, and
 * the last {@code unlock}, throw {@link LockException} if it was lost. {@code isHeld} is about the
 * calling thread, and the other methods for a holder throw {@link IllegalMonitorStateException} in
 * any other.
 */
public interface ReentrantGuardLock extends HeldLock, Lock {}
