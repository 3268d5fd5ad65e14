package redisguard;

import java.time.Duration;
import redisguard.checks.Checks;

/**
 * How a tag is invalidated. Either window may be null, for none.
 *
 * @param soft the old values are served as stale for up to that long, while they are reloaded
 * @param settle for loaders on a lagging replica: the tag is invalidated again after that long
 */
public record TagOptions(Duration soft, Duration settle) {
  public static final TagOptions DEFAULT = new TagOptions(null, null);

  /** A window is at least 1 ms. */
  public TagOptions {
    if (soft != null) {
      Checks.positiveStorable("soft", soft);
    }
    if (settle != null) {
      Checks.positiveStorable("settle", settle);
    }
  }

  public TagOptions withSoft(Duration window) {
    return new TagOptions(window, settle);
  }

  public TagOptions withSettle(Duration window) {
    return new TagOptions(soft, window);
  }
}
