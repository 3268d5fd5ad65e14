package redisguard.localfilter;

import java.time.Duration;
import redisguard.commands.Sync;
import redisguard.connection.Deadline;

/**
 * What a sync that reached the journal's end said. The bits hold every add that had returned when
 * it was sent.
 *
 * @param sentAt a {@link System#nanoTime} from before it was sent
 * @param losses of connections, by then
 * @param isGating the gate was on, and there was no dry run
 * @param feed null with no mark
 */
public record Snapshot(
    FilterBits bits, long sentAt, long losses, boolean isGating, Deadline gateEnd, Sync.Feed feed) {

  boolean isLaterThan(long moment) {
    return sentAt - moment > 0;
  }

  boolean isYoungerThan(Duration maxAge) {
    return !new Deadline(sentAt).plus(maxAge).hasPassed() && !gateEnd.hasPassed();
  }
}
