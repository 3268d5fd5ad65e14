package redisguard.loading;

import static java.util.Objects.requireNonNullElse;

import java.time.Duration;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import redisguard.GuardException;
import redisguard.TagOptions;
import redisguard.UnavailableException;
import redisguard.commands.KeySpace;
import redisguard.commands.Sweep;
import redisguard.commands.WriteCommands;
import redisguard.connection.Deadline;
import redisguard.connection.Errors;
import redisguard.connection.ModuleVersion;
import redisguard.connection.Request;

/** Announces changes to Redis and to this process, and keeps those that Redis may have missed. */
public final class Changes {
  private final Client client;

  /** By prefix, the caches of this client. */
  private final Map<String, WriteCommands> caches = new ConcurrentHashMap<>();

  /** By prefix, the second clearing that is due. A later one takes its place. */
  private final Map<String, Deadline> secondClearings = new ConcurrentHashMap<>();

  /** The prefixes whose filters may lack the id of a dropped write. */
  private final Set<String> damaged = ConcurrentHashMap.newKeySet();

  public Changes(Client client) {
    this.client = client;
  }

  public void register(WriteCommands cache) {
    caches.put(cache.keys().prefix(), cache);
  }

  /** Nobody heard the reply, or Redis may take the write later. */
  static boolean mayBeLost(GuardException error) {
    return error instanceof UnavailableException
        || error instanceof ModuleVersion.TooOld
        || error.getCause() instanceof InterruptedException;
  }

  /** Sends a write for each id before it waits for any, and throws the first failure. */
  public void writeKeys(
      WriteCommands commands,
      Collection<String> ids,
      Function<String, CompletableFuture<?>> write) {
    client.connections().checkOpen();
    Map<String, String> keys = new LinkedHashMap<>();
    ids.forEach(id -> keys.put(id, commands.keys().key(id)));
    Map<String, CompletableFuture<?>> replies = new LinkedHashMap<>();
    keys.keySet().forEach(id -> replies.put(id, write.apply(id)));
    GuardException first = null;
    for (String id : replies.keySet()) {
      String key = keys.get(id);
      try {
        // A silent server has had its time once.
        Errors.await(replies.get(id), first == null ? client.connections().timeout : Duration.ZERO);
      } catch (GuardException e) {
        first = requireNonNullElse(first, e);
        // Never as it was: a late value or marker could hide a newer row.
        if (mayBeLost(e) && !client.pending().keepKey(key, () -> retry(commands, id))) {
          damaged.add(commands.keys().prefix());
          clearLater(commands, () -> clearTwice(commands));
        }
      } finally {
        forget(commands.keys(), id);
      }
    }
    if (first != null) {
      throw first;
    }
  }

  private CompletableFuture<?> retry(WriteCommands commands, String id) {
    return commands.invalidate(id, null).thenRun(() -> forget(commands.keys(), id));
  }

  private void forget(KeySpace keys, String id) {
    client.localFilters().addOwn(keys, id);
    String key = keys.key(id);
    client.flights().detach(key);
    client.local().invalidate(key);
  }

  public void invalidateTag(String tag, TagOptions options) {
    try {
      sendTag(tag, options);
    } catch (GuardException e) {
      if (mayBeLost(e) && !client.pending().keepTag(tag, options, kept -> sendTag(tag, kept))) {
        // Any cache may hold a value with the tag.
        caches.values().forEach(cache -> clearLater(cache, () -> clearTwice(cache)));
      }
      throw e;
    } finally {
      // Whether or not Redis took it. No reply names its tags, and a load has none until it ends.
      client.local().forgetTagged();
      client.flights().detachAll();
    }
  }

  private void sendTag(String tag, TagOptions options) {
    client
        .connections()
        .callEveryPrimary(
            () ->
                new Request("GUARD.INVALIDATETAG")
                    .add(tag)
                    .option("SOFT", options.soft())
                    .option("SETTLE", options.settle()));
  }

  public void clear(WriteCommands cache) {
    clearOrKeep(cache, () -> clearTwice(cache));
  }

  private void clearOrKeep(WriteCommands cache, Runnable clear) {
    try {
      clear.run();
    } catch (GuardException e) {
      if (mayBeLost(e)) {
        clearLater(cache, clear);
      }
      throw e;
    } finally {
      forgetAll();
    }
  }

  /** This process bypasses the cache until then. */
  private void clearLater(WriteCommands cache, Runnable clear) {
    // Wrapped, so that it differs from a clearing that is under way and may have passed the key.
    if (client.pending().keepClearing(cache.keys().prefix(), () -> clear.run())) {
      forgetAll();
    }
  }

  /** A key that holds nothing can have no settle window, so its end is a second clearing. */
  private void clearTwice(WriteCommands cache) {
    Duration settle = cache.settings().settle;
    if (settle != null
        && secondClearings.put(cache.keys().prefix(), Deadline.after(settle)) == null) {
      client.connections().chores.after(settle, () -> clearAgain(cache));
    }
    sweep(cache);
  }

  /** Clearings that follow each other closely share their second ones, one to a window. */
  private void clearAgain(WriteCommands cache) {
    Deadline later =
        secondClearings.computeIfPresent(
            cache.keys().prefix(), (same, due) -> due.hasPassed() ? null : due);
    if (later != null) {
      client.connections().chores.after(later.left().plusMillis(1), () -> clearAgain(cache));
    }
    clearOrKeep(cache, () -> sweep(cache));
  }

  private void sweep(WriteCommands cache) {
    if (damaged.remove(cache.keys().prefix())) {
      try {
        cache.reportLostAdds();
      } catch (GuardException e) {
        damaged.add(cache.keys().prefix());
        throw e;
      }
    }
    Sweep.clear(
        client.connections(),
        cache.keys(),
        caches.values().stream().map(WriteCommands::keys).toList());
  }

  private void forgetAll() {
    client.flights().detachAll();
    client.local().clear();
  }
}
