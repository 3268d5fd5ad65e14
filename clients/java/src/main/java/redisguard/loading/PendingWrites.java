package redisguard.loading;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.Supplier;
import redisguard.GuardException;
import redisguard.TagOptions;
import redisguard.commands.Answer;
import redisguard.commands.KeySpace;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;

/** Writes that Redis may have missed, retried until it takes them. */
public final class PendingWrites {
  private static final Duration RETRY = ofMillis(100);
  private static final Duration RETRY_AFTER_REFUSAL = ofSeconds(5);
  private static final int BATCH = 1000;

  private final Connections connections;
  private final int limit;
  private final Map<String, Supplier<CompletableFuture<?>>> keys = new ConcurrentHashMap<>();
  private final Map<String, TagWrite> tags = new ConcurrentHashMap<>();

  /** By prefix, the caches that must be cleared. */
  private final Map<String, Runnable> clearings = new ConcurrentHashMap<>();

  private final AtomicLong dropped = new AtomicLong();
  private final AtomicBoolean isRetrying = new AtomicBoolean();
  private volatile Deadline nextClearing = Deadline.after(Duration.ZERO);

  private record TagWrite(TagOptions options, Runnable send) {}

  public PendingWrites(Connections connections, int limit) {
    this.connections = connections;
    this.limit = limit;
  }

  /** Whether Redis may hold an old value of this key. */
  boolean covers(String prefix, String key) {
    return keys.containsKey(key) || clearings.containsKey(prefix);
  }

  /** No reply names its tags, so any pending tag may be one of them. */
  public boolean doubts(KeySpace cache, String id, Answer answer) {
    return !isEmpty() && (answer.isTagged() && hasTags() || covers(cache.prefix(), cache.key(id)));
  }

  boolean hasTags() {
    return !tags.isEmpty();
  }

  public boolean isEmpty() {
    return count() == 0 && clearings.isEmpty();
  }

  public int count() {
    return keys.size() + tags.size();
  }

  public long dropped() {
    return dropped.get();
  }

  /** False if there is no room. Each call needs an object of its own as its retry. */
  synchronized boolean keepKey(String key, Supplier<CompletableFuture<?>> retry) {
    boolean isKept = keys.containsKey(key) || hasRoom();
    if (isKept) {
      keys.put(key, retry);
    }
    return isKept;
  }

  /** False if there is no room. */
  synchronized boolean keepTag(String tag, TagOptions options, Consumer<TagOptions> send) {
    TagWrite earlier = tags.get(tag);
    boolean isKept = earlier != null || hasRoom();
    if (isKept) {
      TagOptions both = earlier == null ? options : stricter(earlier.options, options);
      tags.put(tag, new TagWrite(both, () -> send.accept(both)));
    }
    return isKept;
  }

  /** Takes no room, since there is at most one for each cache. False if it had one already. */
  boolean keepClearing(String prefix, Runnable clear) {
    startRetrying();
    return clearings.put(prefix, clear) == null;
  }

  private boolean hasRoom() {
    startRetrying();
    if (count() < limit) {
      return true;
    }
    if (dropped.getAndIncrement() == 0 || clearings.isEmpty()) {
      Errors.LOG.log(
          Level.WARNING,
          "more than {0} writes are pending, so some are dropped: their caches will be cleared",
          limit);
    }
    return false;
  }

  private static TagOptions stricter(TagOptions one, TagOptions other) {
    Comparator<Duration> noneFirst = Comparator.nullsFirst(Comparator.naturalOrder());
    return new TagOptions(
        Collections.min(Arrays.asList(one.soft(), other.soft()), noneFirst),
        Collections.max(Arrays.asList(one.settle(), other.settle()), noneFirst));
  }

  private void startRetrying() {
    if (!isRetrying.getAndSet(true)) {
      connections.chores.repeat(
          RETRY,
          () -> {
            retry();
            return true;
          });
    }
  }

  /** One write's failure holds up no other, since in a cluster their nodes may differ. */
  public void retry() {
    if (connections.isInOutage()) {
      return;
    }
    var kept = List.copyOf(Map.copyOf(keys).entrySet());
    for (int from = 0; from < kept.size(); from += BATCH) {
      var batch = kept.subList(from, Math.min(from + BATCH, kept.size()));
      var replies = batch.stream().map(write -> write.getValue().get()).toList().iterator();
      Deadline deadline = Deadline.after(connections.timeout);
      for (var write : batch) {
        if (isDone(() -> Errors.await(replies.next(), deadline.left()))) {
          keys.remove(write.getKey(), write.getValue());
        }
      }
    }
    // Each is removed by its value, so that a write that was kept again meanwhile stays.
    for (var tag : Map.copyOf(tags).entrySet()) {
      if (isDone(tag.getValue().send)) {
        tags.remove(tag.getKey(), tag.getValue());
      }
    }
    if (nextClearing.hasPassed()) {
      Map.copyOf(clearings).forEach(this::clear);
    }
  }

  /** The cache stays bypassed for as long as this fails, whatever the reason. */
  private void clear(String prefix, Runnable clear) {
    try {
      clear.run();
      clearings.remove(prefix, clear);
    } catch (GuardException e) {
      boolean isPassing = Changes.mayBeLost(e);
      Errors.LOG.log(isPassing ? Level.DEBUG : Level.ERROR, "cannot clear the cache " + prefix, e);
      nextClearing = Deadline.after(isPassing ? RETRY : RETRY_AFTER_REFUSAL);
    }
  }

  private static boolean isDone(Runnable write) {
    try {
      write.run();
      return true;
    } catch (GuardException e) {
      if (Changes.mayBeLost(e)) {
        return false;
      }
      Errors.LOG.log(Level.ERROR, "Redis refuses a kept write, so an old value may remain", e);
      return true;
    }
  }
}
