package redisguard.memory;

import static redisguard.memory.Call.reply;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/** Cached values, markers, leases and tags, with the default policy's times and no jitter. */
final class Keys {
  private static final long FOREVER = Long.MAX_VALUE / 4;

  private final Filters filters;
  private final Map<String, Entry> entries = new HashMap<>();
  private final Map<String, Change> tags = new HashMap<>();

  /** Orders all leases and writes. A token or a checkpoint is the count at its making. */
  private long count;

  private record Change(long count, long settleUntil) {}

  private static final class Entry {
    /** Null for a marker. */
    byte[] value;

    List<String> tags = List.of();
    long freshUntil;
    long keptUntil;
    long early;
    long holder;
    long leaseUntil;
    long backoffUntil;
    long settleUntil;

    /** The counts of its last fill or invalidation, and of the last without a token. */
    long changed;

    long written;

    void outdate(long now, long soft) {
      freshUntil = Math.min(freshUntil, now);
      keptUntil = Math.min(keptUntil, value == null ? now : now + soft);
    }
  }

  Keys(Filters filters) {
    this.filters = filters;
  }

  private Entry entry(Call call) {
    return entries.computeIfAbsent(call.key(), key -> new Entry());
  }

  /** No follower is here, so a read that needs one loads. */
  List<Object> get(Call whole, boolean mayLease) {
    Call call = whole.has("FILTER") ? whole.without(1, 3) : whole;
    if (call.has("MAXSTALE")) {
      return reply(call.has("AFTER") ? "BYPASS" : "UNCONFIRMED", null, null, 0);
    }
    Entry entry = entry(call);
    long now = call.now();
    boolean isFresh = now < entry.freshUntil;
    boolean isFree = now >= entry.leaseUntil && now >= entry.backoffUntil;
    long length = call.option("LEASE", 3000);
    if (isFresh && entry.value == null) {
      return reply("NULL", null, null, entry.freshUntil - now, entry.tags.size());
    } else if (isFresh || now < entry.keptUntil && !call.has("FRESH")) {
      boolean isDue = mayLease && isFree && now >= entry.freshUntil - entry.early;
      String token = isDue ? lease(entry, now + length) : null;
      long millis = Math.abs(entry.freshUntil - now);
      String status = isFresh ? "HIT" : "STALE";
      return reply(status, entry.value, token, millis, entry.tags.size(), length);
    } else if (call != whole && filters.lacks(whole.text(2), whole.text(3), now)) {
      return reply("ABSENT", null, null, 0);
    } else if (now < entry.backoffUntil) {
      return reply("FAILED", null, null, entry.backoffUntil - now);
    }
    return isFree && mayLease
        ? reply("MISS", null, lease(entry, now + length), length)
        : reply("BUSY", null, null, Math.max(0, entry.leaseUntil - now));
  }

  private String lease(Entry entry, long until) {
    entry.holder = ++count;
    entry.leaseUntil = until;
    return Long.toString(count);
  }

  List<Object> checkpoint() {
    return reply(Long.toString(count));
  }

  List<Object> setValue(Call whole) {
    Call call = whole.without(1, 1);
    long stale = "FOREVER".equals(call.option("STALE")) ? FOREVER : call.option("STALE", 0);
    return fill(call, whole.arguments().get(1), call.millis(1, 300_000), stale);
  }

  List<Object> setNull(Call call) {
    return fill(call, null, call.millis(1, call.has("DELETED") ? 86_400_000 : 30_000), 0);
  }

  private List<Object> fill(Call whole, byte[] value, long ttl, long stale) {
    List<String> tagged = whole.after("TAGS").stream().skip(1).toList();
    Call call = whole.without(whole.arguments().size() - tagged.size(), tagged.size());
    Entry entry = entry(call);
    long granted = call.option("TOKEN", count);
    List<Change> changes = tagged.stream().map(tags::get).filter(Objects::nonNull).toList();
    if (entry.changed > granted
        || entry.written > call.option("SINCE", count)
        || changes.stream().anyMatch(change -> change.count > granted)) {
      entry.leaseUntil = entry.holder == granted ? 0 : entry.leaseUntil;
      return reply((Object) null);
    }
    final long end =
        Stream.concat(Stream.of(entry.settleUntil), changes.stream().map(Change::settleUntil))
            .filter(until -> until > call.now())
            .min(Long::compare)
            .orElse(FOREVER);
    change(entry, !call.has("TOKEN"));
    entry.value = value;
    entry.tags = tagged;
    entry.early = call.option("EARLY", 0);
    entry.freshUntil = Math.min(end, call.now() + ttl);
    entry.keptUntil = Math.min(end, call.now() + ttl + stale);
    return reply("OK");
  }

  private void change(Entry entry, boolean isWrite) {
    entry.changed = ++count;
    entry.written = isWrite ? count : entry.written;
    entry.leaseUntil = 0;
    entry.backoffUntil = 0;
  }

  List<Object> invalidate(Call whole) {
    Call call = whole;
    List<String> filter = whole.after("FILTER");
    if (!filter.isEmpty()) {
      filters.add(filter.get(0), filter.get(1));
      call = whole.without(whole.arguments().size() - 2, 2);
    }
    if (!call.has("KEEPVALUE")) {
      Entry entry = entry(call);
      change(entry, true);
      entry.outdate(call.now(), call.option("SOFT", 0));
      entry.settleUntil = Math.max(entry.settleUntil, call.now() + call.option("SETTLE", 0));
    }
    return reply(true);
  }

  List<Object> unlink(Call call) {
    Entry entry = entry(call);
    change(entry, false);
    entry.outdate(call.now(), 0);
    entry.settleUntil = 0;
    return reply(true);
  }

  List<Object> invalidateTag(Call call) {
    tags.put(call.key(), new Change(++count, call.now() + call.option("SETTLE", 0)));
    entries.values().stream()
        .filter(entry -> entry.tags.contains(call.key()))
        .forEach(entry -> entry.outdate(call.now(), call.option("SOFT", 0)));
    return reply("OK");
  }

  /** Renews a lease, or with zero ends it. */
  List<Object> setLease(Call call, long length) {
    Entry entry = entry(call);
    boolean isHeld = call.now() < entry.leaseUntil && call.text(1).equals("" + entry.holder);
    if (isHeld) {
      entry.leaseUntil = call.now() + length;
      entry.backoffUntil = call.now() + call.option("BACKOFF", 0);
    }
    return reply(isHeld);
  }

  List<String> startingWith(String prefix) {
    return entries.keySet().stream().filter(key -> key.startsWith(prefix)).toList();
  }
}
