package redisguard.commands;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import redisguard.connection.Connections;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/**
 * What a filter's shards say of themselves.
 *
 * @param isUnbuilt one is missing, uncommitted or lapsed. Being suspended does not count
 * @param isInherited one may lack its last adds, after a restart, a promotion or a slot move
 * @param items the ids in the fullest shard, times the number of shards
 */
public record FilterHealth(boolean isUnbuilt, boolean isInherited, boolean isCrowded, long items) {
  private static final double CROWDED = 0.7;

  public static FilterHealth of(Connections connections, KeySpace keys) {
    List<String> filters = keys.filters();
    List<FilterHealth> shards =
        filters.stream().map(filter -> ofShard(connections, filter)).toList().stream()
            .map(connections::await)
            .toList();
    return new FilterHealth(
        shards.stream().anyMatch(FilterHealth::isUnbuilt),
        shards.stream().anyMatch(FilterHealth::isInherited),
        shards.stream().anyMatch(FilterHealth::isCrowded),
        shards.stream().mapToLong(FilterHealth::items).max().orElse(0) * filters.size());
  }

  /** Opens the gate until the next commit. True if any shard was gating. */
  public static boolean suspend(Connections connections, KeySpace keys) {
    List<CompletableFuture<List<Object>>> replies =
        keys.filters().stream()
            .map(it -> connections.send(Request.guard("BFSUSPEND", it)))
            .toList();
    return replies.stream().map(connections::await).filter(Request::isOne).count() > 0;
  }

  public boolean needsBuild() {
    return isUnbuilt || isInherited || isCrowded;
  }

  private static CompletableFuture<FilterHealth> ofShard(Connections connections, String filter) {
    return fields(connections, Request.guard("BFINFO", filter))
        .thenCompose(
            info -> {
              if (info.isEmpty()) {
                return completedFuture(new FilterHealth(true, false, false, 0));
              }
              return isUnbuilt(connections, filter, info)
                  .thenApply(
                      isUnbuilt ->
                          new FilterHealth(
                              isUnbuilt,
                              info.get("inherited").equals("1"),
                              Double.parseDouble(info.get("fill_ratio")) > CROWDED,
                              Long.parseLong(info.get("items"))));
            });
  }

  /** A module without EXPLAIN cannot tell a suspended filter from the others. */
  private static CompletableFuture<Boolean> isUnbuilt(
      Connections connections, String filter, Map<String, String> info) {
    if (info.get("gating").equals("1")) {
      return completedFuture(false);
    }
    Request explain = Request.guard("EXPLAIN", filter).add("FILTER").add(filter).add("");
    return fields(connections, explain)
        .thenApply(facts -> !"suspended".equals(facts.get("filter")));
  }

  /** Empty for ERR, which is the reply for a missing filter and for a missing command. */
  private static CompletableFuture<Map<String, String>> fields(
      Connections connections, Request request) {
    return connections
        .send(request)
        .thenApply(Request::fields)
        .exceptionallyCompose(
            error ->
                Errors.code(error).equals("ERR") ? completedFuture(Map.of()) : failedFuture(error));
  }
}
