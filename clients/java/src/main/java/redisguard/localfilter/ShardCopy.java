package redisguard.localfilter;

import static java.time.Duration.ofMillis;
import static java.time.temporal.ChronoUnit.FOREVER;

import redisguard.commands.Sync;
import redisguard.connection.Deadline;

/** One shard's bits, and what each reply does to them. Only the sync thread changes its fields. */
final class ShardCopy {

  private final long maxBytes;
  private String cursor = Sync.FIRST_CURSOR;
  private volatile FilterBits bits;
  private volatile Snapshot last;

  ShardCopy(long maxBytes) {
    this.maxBytes = maxBytes;
  }

  String cursor() {
    return cursor;
  }

  /** Null until these bits have been whole once. */
  Snapshot last() {
    return last;
  }

  boolean isPartial() {
    return bits != null && last == null;
  }

  long bytes() {
    FilterBits held = bits;
    return held == null ? 0 : held.bytes();
  }

  /**
   * Call once the write has returned. Bits that are begun later need no such help: they are used
   * only after a further sync, which is then later than the write.
   */
  void addOwn(String id) {
    FilterBits held = bits;
    if (held != null) {
      held.add(id);
    }
  }

  /** The server has checked this too, but it is our heap. */
  boolean hasRoomFor(Sync sync) {
    long room = maxBytes;
    for (Sync.Shape shape : sync.layers()) {
      if (shape.bytes() < 0 || shape.bytes() > Math.min(room, Layer.MAX_BYTES)) {
        return false;
      }
      room -= shape.bytes();
    }
    return true;
  }

  /** Frees the old bits before it makes the new. */
  void begin(Sync sync) {
    drop();
    bits = new FilterBits(sync.seed());
    extend(sync);
  }

  void extend(Sync sync) {
    if (bits == null) {
      throw Sync.malformed("state");
    }
    bits.apply(sync);
    cursor = sync.cursor();
  }

  Snapshot complete(Sync sync, long sentAt, long losses) {
    extend(sync);
    long gating = sync.gatingMillis();
    Deadline gateEnd =
        new Deadline(sentAt).plus(gating < 0 ? FOREVER.getDuration() : ofMillis(gating));
    boolean isGating = gating != 0 && !sync.isDryRun();
    last = new Snapshot(bits, sentAt, losses, isGating, gateEnd, sync.feed());
    return last;
  }

  void drop() {
    last = null;
    bits = null;
    cursor = Sync.FIRST_CURSOR;
  }
}
