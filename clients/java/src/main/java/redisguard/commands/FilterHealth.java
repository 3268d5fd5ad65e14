package redisguard.commands;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import redisguard.GuardException;
import redisguard.UnavailableException;
import redisguard.connection.Connections;
import redisguard.connection.Errors;
import redisguard.connection.Request;

/** What a filter's shards say of themselves. */
public record FilterHealth(List<Shard> shards) {
  private static final double CROWDED = 0.7;

  /**
   * One shard's BFINFO. The module's first release has neither {@code state} nor {@code mark_age}.
   *
   * @param info empty for a missing shard
   */
  record Shard(String name, Map<String, String> info) {
    boolean is(String field) {
      return "1".equals(info.get(field));
    }

    double number(String field) {
      return Double.parseDouble(info.getOrDefault(field, "0"));
    }

    /** Being suspended is no reason. */
    boolean needsBuild() {
      boolean isUnbuilt = !is("gating") && !"suspended".equals(info.get("state"));
      return isUnbuilt || is("inherited") || number("fill_ratio") > CROWDED;
    }
  }

  public static FilterHealth of(Connections connections, KeySpace keys) {
    List<CompletableFuture<Shard>> replies =
        keys.filters().stream().map(filter -> ofShard(connections, filter)).toList();
    return new FilterHealth(replies.stream().map(connections::await).toList());
  }

  /** Opens their gates until the next commit. True if any was gating. */
  public static boolean suspend(Connections connections, List<String> shards) {
    List<CompletableFuture<List<Object>>> replies =
        shards.stream().map(it -> connections.send(Request.guard("BFSUSPEND", it))).toList();
    return replies.stream().map(connections::await).filter(Request::isOne).count() > 0;
  }

  /** For a filter that has missed an add of ours. A marked one gets that id from its feed. */
  public static boolean suspendUnlessMarked(Connections connections, KeySpace keys) {
    try {
      if (of(connections, keys).isMarked()) {
        return false;
      }
    } catch (UnavailableException e) {
      throw e;
    } catch (GuardException e) {
      // A user may be allowed to suspend, and not to look.
      Errors.LOG.log(System.Logger.Level.DEBUG, "cannot look at " + keys.filterName(), e);
    }
    return suspend(connections, keys.filters());
  }

  /** Whatever marks it looks after the whole filter. */
  public boolean isMarked() {
    return shards.stream().anyMatch(shard -> shard.number("mark_age") > 0);
  }

  /** Those that gate and may lack their last adds, after a restart, a promotion or a slot move. */
  public List<String> doubtfulShards() {
    return shards.stream()
        .filter(shard -> shard.is("gating") && shard.is("inherited"))
        .map(Shard::name)
        .toList();
  }

  public boolean needsBuild() {
    return shards.stream().anyMatch(Shard::needsBuild);
  }

  /** The ids in the fullest shard, times the number of shards. */
  public long items() {
    double fullest = shards.stream().mapToDouble(shard -> shard.number("items")).max().orElse(0);
    return (long) fullest * shards.size();
  }

  /** ERR is the reply for a missing filter. */
  private static CompletableFuture<Shard> ofShard(Connections connections, String filter) {
    return connections
        .send(Request.guard("BFINFO", filter))
        .thenApply(Request::fields)
        .exceptionallyCompose(
            error ->
                Errors.code(error).equals("ERR") ? completedFuture(Map.of()) : failedFuture(error))
        .thenApply(info -> new Shard(filter, info));
  }
}
