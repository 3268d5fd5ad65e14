package redisguard.loading;

import static java.time.Duration.ofNanos;

import java.util.Collections;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;
import redisguard.Counts;
import redisguard.Status;
import redisguard.localfilter.LocalFilters;

/** What one cache's reads and loads have come to. */
public final class Tally {
  private static final int RECENT = Integer.SIZE;

  private final Map<Status, LongAdder> reads = new EnumMap<>(Status.class);
  private final LongAdder loads = new LongAdder();
  final LongAdder failedLoads = new LongAdder();
  final LongAdder probes = new LongAdder();
  final LongAdder unconfirmed = new LongAdder();
  final LongAdder localRejections = new LongAdder();
  private final LongAdder loadNanos = new LongAdder();

  /** A bit for each of the last ids that were looked for, set if it had no row. */
  private int missing;

  private int seen;

  public Tally() {
    Stream.of(Status.values()).forEach(status -> reads.put(status, new LongAdder()));
  }

  public void countRead(Status status) {
    reads.get(status).increment();
  }

  void countLoad(long nanos) {
    loads.increment();
    loadNanos.add(nanos);
  }

  synchronized void countId(boolean hasRow) {
    missing = missing << 1 | (hasRow ? 0 : 1);
    seen = Math.min(seen + 1, RECENT);
  }

  /** Most recent ids had no row, as in a flood. */
  synchronized boolean isSuspicious() {
    return seen >= RECENT / 2 && Integer.bitCount(missing) > seen / 2;
  }

  public Counts snapshot(LocalFilters copies, String prefix) {
    Map<Status, Long> byStatus = new EnumMap<>(Status.class);
    reads.forEach((status, count) -> byStatus.put(status, count.sum()));
    return new Counts(
        Collections.unmodifiableMap(byStatus),
        loads.sum(),
        failedLoads.sum(),
        probes.sum(),
        ofNanos(loadNanos.sum()),
        unconfirmed.sum(),
        localRejections.sum(),
        copies.syncs(prefix),
        copies.bytes(prefix),
        copies.age(prefix));
  }
}
