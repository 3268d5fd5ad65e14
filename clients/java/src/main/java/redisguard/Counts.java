package redisguard;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;

/**
 * What one cache has done in this process.
 *
 * @param reads ids by their outcome, those from the local cache too
 * @param loads calls of a loader
 * @param failedLoads those that threw, other than the application's own errors
 * @param unconfirmed reads that needed a barrier and passed none, and so were treated as misses
 * @param localRejections ABSENT answers that came from the copy of the filter
 * @param syncs those sent for that copy
 * @param copyAge the time since its oldest shard's last current sync was sent; empty with no copy
 */
public record Counts(
    Map<Status, Long> reads,
    long loads,
    long failedLoads,
    long probes,
    Duration loadTime,
    long unconfirmed,
    long localRejections,
    long syncs,
    long copyBytes,
    Optional<Duration> copyAge) {}
