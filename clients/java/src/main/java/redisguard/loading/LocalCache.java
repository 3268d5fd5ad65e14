package redisguard.loading;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.time.Duration;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.atomic.AtomicLong;
import redisguard.Outcome;
import redisguard.Status;
import redisguard.Tagged;
import redisguard.commands.Answer;
import redisguard.connection.Deadline;
import redisguard.connection.Tracking;

/**
 * Answers kept in this process. One is served while every connection that could bring its
 * invalidation has stayed up. After that it is only good for an outage. Nothing reports a tag's
 * invalidation, so a tagged answer lasts absentTtl at most, in an outage too.
 */
public final class LocalCache implements Tracking {
  private final Cache<String, Entry> entries;
  private final Duration absentTtl;
  private final Duration outageServing;

  /** Reads under way. An invalidation removes the ticket, so the reply it overtook is not kept. */
  private final ConcurrentMap<String, Ticket> tickets = new ConcurrentHashMap<>();

  private final AtomicLong tagInvalidations = new AtomicLong();
  private volatile Epoch epoch = new Epoch();
  private volatile boolean enabled;

  public LocalCache(long capacity, Duration absentTtl, Duration outageServing) {
    entries = Caffeine.newBuilder().maximumSize(capacity).executor(Runnable::run).build();
    this.absentTtl = absentTtl;
    this.outageServing = outageServing;
    enabled = capacity > 0;
  }

  @Override
  public boolean isEnabled() {
    return enabled;
  }

  private Entry find(String key) {
    Entry entry = enabled ? entries.getIfPresent(key) : null;
    TagLimit limit = entry == null ? null : entry.tagLimit;
    boolean isOver =
        limit != null && (limit.invalidations != tagInvalidations.get() || limit.end.hasPassed());
    return isOver ? null : entry;
  }

  /** Null unless a coherent answer is here. */
  public Kept get(String key) {
    Entry entry = find(key);
    boolean isCoherent = entry != null && entry.epoch.end == null && !entry.recheck.hasPassed();
    return isCoherent ? entry.kept : null;
  }

  /** Null unless an answer is here that was known to be right recently enough. */
  Outcome<byte[]> getInOutage(String key) {
    Entry entry = find(key);
    if (entry == null) {
      return null;
    }
    Deadline lost = entry.epoch.end;
    Kept kept = entry.kept;
    Duration grace = kept.status == Status.ABSENT ? Duration.ZERO : outageServing;
    if (entry.expiry.plus(grace).hasPassed()
        || lost != null && lost.plus(outageServing).hasPassed()) {
      return null;
    }
    return Outcome.of(kept.value == null ? kept.status : Status.STALE, kept.value);
  }

  /** Call before asking Redis or the database, and close afterwards. */
  Ticket begin(String key) {
    Ticket ticket = new Ticket(key);
    if (enabled) {
      tickets.put(key, ticket);
    }
    return ticket;
  }

  @Override
  public void invalidate(String key) {
    tickets.remove(key);
    entries.invalidate(key);
  }

  @Override
  public void clear() {
    tickets.clear();
    entries.invalidateAll();
  }

  /** Hides every tagged answer, those still on their way too. */
  void forgetTagged() {
    tagInvalidations.incrementAndGet();
  }

  /** Invalidations may have been missed from now on. */
  @Override
  public synchronized void distrust() {
    epoch.end = Deadline.after(Duration.ZERO);
    epoch = new Epoch();
  }

  @Override
  public void disable() {
    enabled = false;
    clear();
  }

  public long size() {
    entries.cleanUp();
    return entries.estimatedSize();
  }

  /** A span of time in which no connection was lost. */
  private static final class Epoch {
    volatile Deadline end;
  }

  /** A tagged answer is good until the end, and while this process invalidates no further tag. */
  private record TagLimit(long invalidations, Deadline end) {}

  private record Entry(
      Kept kept, Epoch epoch, Deadline recheck, Deadline expiry, TagLimit tagLimit) {}

  /** The right to keep what one read brings back. */
  final class Ticket {
    private final String key;
    private final Epoch begunIn = epoch;
    private final long invalidations = tagInvalidations.get();
    private final Deadline begun = Deadline.after(Duration.ZERO);

    private Ticket(String key) {
      this.key = key;
    }

    /** Keeps a reply from the shared connection if it is of a kind to keep. */
    void keep(Answer answer) {
      if (!enabled) {
        return;
      }
      Status status = answer.status();
      if (status != Status.HIT && status != Status.NULL && status != Status.ABSENT) {
        entries.invalidate(key);
        return;
      }
      Duration left = status == Status.ABSENT ? absentTtl : answer.timeLeft();
      // Asking again half-way lets a read land in the server's early-refresh window.
      Duration recheck = status == Status.HIT ? left.dividedBy(2) : left;
      TagLimit limit = tagLimit(answer.isTagged());
      Kept kept = new Kept(status, answer.value());
      put(new Entry(kept, begunIn, begun.plus(recheck), begun.plus(left), limit));
    }

    /** Keeps a row that Redis never saw, for the outage alone. */
    void keepForOutage(Tagged<byte[]> row) {
      Kept kept = new Kept(row.value() == null ? Status.NULL : Status.STALE, row.value());
      put(new Entry(kept, begunIn, begun, begun, tagLimit(!row.tags().isEmpty())));
    }

    private TagLimit tagLimit(boolean isTagged) {
      return isTagged ? new TagLimit(invalidations, begun.plus(absentTtl)) : null;
    }

    private void put(Entry entry) {
      tickets.computeIfPresent(
          key,
          (same, current) -> {
            if (current == this) {
              entries.put(key, entry);
            }
            return current;
          });
    }

    void close() {
      tickets.remove(key, this);
    }
  }
}
