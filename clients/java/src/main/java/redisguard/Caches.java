package redisguard;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.stream.Stream;
import redisguard.commands.FilterHealth;
import redisguard.commands.KeySpace;
import redisguard.commands.ReadCommands;
import redisguard.commands.Sweep;
import redisguard.commands.WriteCommands;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.loading.Changes;
import redisguard.loading.Client;
import redisguard.loading.Table;
import redisguard.loading.Tally;

/** The caches of one client, and what those of one prefix or one filter share. */
final class Caches {
  private final Client client;
  private final Changes changes;
  private final Map<String, Tally> tallies = new ConcurrentHashMap<>();
  private final Map<String, WriteCommands> writes = new ConcurrentHashMap<>();
  private final Map<List<String>, FilterKeeper> keepers = new ConcurrentHashMap<>();

  /** By prefix, the second clearing that is due. A later one takes its place. */
  private final Map<String, Deadline> secondClearings = new ConcurrentHashMap<>();

  /** The prefixes whose filters may lack the id of a dropped write. */
  private final Set<String> damaged = ConcurrentHashMap.newKeySet();

  Caches(Client client) {
    this.client = client;
    changes = new Changes(client);
  }

  Table open(CacheOptions options) {
    Connections connections = client.connections();
    KeySpace keys = options.keys();
    BooleanSupplier trustsFilter = () -> true;
    if (options.filterSource != null) {
      FilterKeeper keeper =
          keepers.computeIfAbsent(
              keys.filters(),
              same -> new FilterKeeper(connections, keys, options.filterSource).start());
      trustsFilter = keeper::isTrusted;
    }
    boolean confirms = client.confirming().isOn();
    Table table =
        new Table(
            client,
            new ReadCommands(connections, keys, options.times().lease(), trustsFilter, confirms),
            new ReadCommands(connections, keys, Table.PASSING_LEASE, trustsFilter, confirms),
            new WriteCommands(connections, keys, options.times()),
            options
                .localFilterSettings()
                .map(it -> client.localFilters().open(keys, it))
                .orElse(null),
            options.rules(),
            tallies.computeIfAbsent(keys.prefix(), prefix -> new Tally()));
    writes.put(keys.prefix(), table.writes());
    return table;
  }

  void write(
      WriteCommands cache, Collection<String> ids, Function<String, CompletableFuture<?>> write) {
    changes.writeKeys(
        cache,
        ids,
        write,
        () -> {
          damaged.add(cache.keys().prefix());
          clearLater(cache);
        });
  }

  /** Any cache may hold a value with the tag. */
  void invalidateTag(String tag, TagOptions options) {
    changes.invalidateTag(tag, options, () -> writes.values().forEach(this::clearLater));
  }

  void clear(WriteCommands cache) {
    changes.clear(cache.keys().prefix(), () -> clearTwice(cache));
  }

  private void clearLater(WriteCommands cache) {
    changes.clearLater(cache.keys().prefix(), () -> clearTwice(cache));
  }

  /** A key that holds nothing can have no settle window, so its end is a second clearing. */
  private void clearTwice(WriteCommands cache) {
    KeySpace keys = cache.keys();
    Duration settle = cache.times().settle();
    if (settle != null && secondClearings.put(keys.prefix(), Deadline.after(settle)) == null) {
      client.connections().chores.after(settle, () -> clearAgain(keys));
    }
    sweep(keys);
  }

  /** Clearings that follow each other closely share their second ones, one to a window. */
  private void clearAgain(KeySpace keys) {
    Deadline later =
        secondClearings.computeIfPresent(
            keys.prefix(), (same, due) -> due.hasPassed() ? null : due);
    if (later != null) {
      client.connections().chores.after(later.left().plusMillis(1), () -> clearAgain(keys));
    }
    changes.clear(keys.prefix(), () -> sweep(keys));
  }

  private void sweep(KeySpace keys) {
    suspendIfDamaged(keys);
    for (KeySpace cleared : Stream.concat(Stream.of(keys), keys.neighbours().stream()).toList()) {
      List<String> others =
          writes.values().stream()
              .map(it -> it.keys().ofVersion(cleared.version()).prefix())
              .toList();
      Sweep.clear(client.connections(), cleared.prefix(), others);
    }
  }

  private void suspendIfDamaged(KeySpace keys) {
    if (damaged.remove(keys.prefix())) {
      try {
        FilterHealth.suspendUnlessMarked(client.connections(), keys);
      } catch (GuardException e) {
        damaged.add(keys.prefix());
        throw e;
      }
      Optional.ofNullable(keepers.get(keys.filters())).ifPresent(FilterKeeper::oweBuild);
    }
  }
}
