package redisguard.connection;

import static io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag.FAIL;
import static io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag.NOADDR;
import static io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag.UPSTREAM;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static java.util.stream.Collectors.toSet;

import io.lettuce.core.RedisException;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.ClusterPartitionParser;
import io.lettuce.core.cluster.models.partitions.Partitions;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Supplier;
import redisguard.GuardException;
import redisguard.UnavailableException;

/** Sends one command to every primary of a cluster, those without slots too. */
final class Primaries {
  /** Each round needs a primary that the round before did not know. */
  private static final int MOST_ROUNDS = 8;

  private final RedisClusterClient client;
  private final StatefulRedisClusterConnection<byte[], byte[]> shared;
  private final Duration timeout;

  Primaries(
      RedisClusterClient client,
      StatefulRedisClusterConnection<byte[], byte[]> shared,
      Duration timeout) {
    this.client = client;
    this.shared = shared;
    this.timeout = timeout;
  }

  /** Returns once a topology, read after the command, has no primary that did not take it. */
  void call(Supplier<Request> command) {
    Set<String> tried = new HashSet<>();
    Map<String, GuardException> failures = new HashMap<>();
    List<String> primaries = primariesOf(shared.getPartitions());
    for (int round = 0; round < MOST_ROUNDS; round++) {
      callEach(primaries.stream().filter(tried::add).toList(), command, failures);
      primaries = readPrimaries(failures.keySet());
      if (tried.containsAll(primaries)) {
        // A node that failed, and is no longer a primary, does not matter.
        for (String id : primaries) {
          if (failures.containsKey(id)) {
            throw failures.get(id);
          }
        }
        return;
      }
    }
    throw new UnavailableException("the cluster's primaries keep changing", null);
  }

  /** The replies of those on Lettuce's map that answer. */
  List<List<Object>> ask(Supplier<Request> command) {
    Map<String, GuardException> failures = new HashMap<>();
    var replies = callEach(primariesOf(shared.getPartitions()), command, failures);
    if (replies.isEmpty() && !failures.isEmpty()) {
      throw failures.values().iterator().next();
    }
    return replies;
  }

  /** Visits each, and then all again if a key may have moved to one that had been visited. */
  void visit(Consumer<Node> visitor) {
    Set<String> before = ownSlots();
    list().forEach(visitor);
    Set<String> after = ownSlots();
    if (!after.equals(before) || after.stream().anyMatch(slots -> slots.contains("["))) {
      list().forEach(visitor);
    }
  }

  /** Each primary's id and slots, by its own account. A half-moved slot is in brackets. */
  private Set<String> ownSlots() {
    return list().stream()
        .flatMap(node -> Request.text(node.call(new Request("CLUSTER").add("NODES"))).lines())
        .filter(line -> line.contains(" myself,"))
        .map(line -> line.replaceFirst("( \\S+){7}", ""))
        .collect(toSet());
  }

  private List<Node> list() {
    return readPrimaries(Set.of()).stream()
        .<Node>map(id -> request -> Errors.await(send(id, request), timeout))
        .toList();
  }

  private List<String> readPrimaries(Set<String> failed) {
    List<String> primaries = primariesOf(readTopology(failed));
    if (primaries.isEmpty()) {
      throw new UnavailableException("CLUSTER NODES names no primary", null);
    }
    if (primaries.stream().anyMatch(id -> known(id) == null)) {
      refresh();
    }
    return primaries;
  }

  /** Adds the failures, by node, to that map. */
  private List<List<Object>> callEach(
      List<String> ids, Supplier<Request> command, Map<String, GuardException> failures) {
    Map<String, CompletableFuture<List<Object>>> sent = new HashMap<>();
    ids.forEach(id -> sent.put(id, send(id, command.get())));
    Deadline deadline = Deadline.after(timeout);
    List<List<Object>> replies = new ArrayList<>();
    sent.forEach(
        (id, reply) -> {
          try {
            replies.add(Errors.await(reply, deadline.left()));
          } catch (GuardException e) {
            failures.put(id, e);
          }
        });
    return replies;
  }

  /** Asks any node that answers, and those that have just failed last. */
  private Partitions readTopology(Set<String> failed) {
    List<RedisClusterNode> nodes = new ArrayList<>(shared.getPartitions());
    Collections.shuffle(nodes);
    nodes.sort(
        Comparator.comparing((RedisClusterNode node) -> failed.contains(node.getNodeId()))
            .thenComparing(node -> !isPrimary(node)));
    UnavailableException last = new UnavailableException("the cluster has no known node", null);
    for (RedisClusterNode node : nodes) {
      try {
        var reply = send(node.getNodeId(), new Request("CLUSTER").add("NODES"));
        return ClusterPartitionParser.parse(Request.text(Errors.await(reply, timeout)));
      } catch (UnavailableException e) {
        last = e;
      }
    }
    throw last;
  }

  /** Lettuce connects only to the nodes on its own map. */
  private void refresh() {
    try {
      client.refreshPartitions();
    } catch (RedisException e) {
      throw Errors.translate("cannot read the cluster's topology", e);
    }
  }

  private CompletableFuture<List<Object>> send(String id, Request request) {
    RedisClusterNode node = known(id);
    String action = "cannot connect to the node " + id;
    if (node == null || node.getUri() == null) {
      return failedFuture(new UnavailableException(action + ": its address is not known", null));
    }
    try {
      return shared
          .getConnectionAsync(node.getUri().getHost(), node.getUri().getPort())
          .exceptionallyCompose(error -> failedFuture(Errors.translate(action, error)))
          .thenCompose(request::sendOn);
    } catch (RedisException e) {
      return failedFuture(Errors.translate(action, e));
    }
  }

  private RedisClusterNode known(String id) {
    return shared.getPartitions().getPartitionByNodeId(id);
  }

  private static List<String> primariesOf(Partitions nodes) {
    return nodes.stream().filter(Primaries::isPrimary).map(RedisClusterNode::getNodeId).toList();
  }

  /** One that has been failed over stays listed as a primary until it is back. */
  private static boolean isPrimary(RedisClusterNode node) {
    return node.is(UPSTREAM) && !((node.is(FAIL) || node.is(NOADDR)) && node.hasNoSlots());
  }

  interface Node {
    List<Object> call(Request request);
  }
}
