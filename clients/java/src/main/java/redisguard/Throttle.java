package redisguard;

import java.time.Duration;

/**
 * A rate limit's verdict.
 *
 * @param remaining how much more the window allows now
 * @param retryAfter when denied, the time until a retry may pass
 */
public record Throttle(boolean allowed, long remaining, Duration retryAfter) {}
