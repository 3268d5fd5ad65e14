package redisguard.loading;

import static java.util.Objects.requireNonNullElse;

import java.time.Duration;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import redisguard.GuardException;
import redisguard.TagOptions;
import redisguard.UnavailableException;
import redisguard.commands.KeySpace;
import redisguard.commands.WriteCommands;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** Announces changes to Redis and to this process, and keeps those that Redis may have missed. */
public record Changes(Client client) {
  /** Nobody heard the reply, or Redis may take the write later. */
  static boolean mayBeLost(GuardException error) {
    return error instanceof UnavailableException
        || error.getCause() instanceof InterruptedException;
  }

  /**
   * Sends a write for each id before it waits for any, and throws the first failure.
   *
   * @param onDrop for a write that can be neither made nor kept
   */
  public void writeKeys(
      WriteCommands commands,
      Collection<String> ids,
      Function<String, CompletableFuture<?>> write,
      Runnable onDrop) {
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
          onDrop.run();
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

  public void invalidateTag(String tag, TagOptions options, Runnable onDrop) {
    try {
      sendTag(tag, options);
    } catch (GuardException e) {
      if (mayBeLost(e) && !client.pending().keepTag(tag, options, kept -> sendTag(tag, kept))) {
        onDrop.run();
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

  public void clear(String prefix, Runnable clear) {
    try {
      clear.run();
    } catch (GuardException e) {
      if (mayBeLost(e)) {
        clearLater(prefix, clear);
      }
      throw e;
    } finally {
      forgetAll();
    }
  }

  /** This process bypasses the cache until then. */
  public void clearLater(String prefix, Runnable clear) {
    // Wrapped, so that it differs from a clearing that is under way and may have passed the key.
    if (client.pending().keepClearing(prefix, () -> clear.run())) {
      forgetAll();
    }
  }

  private void forgetAll() {
    client.flights().detachAll();
    client.local().clear();
  }
}
