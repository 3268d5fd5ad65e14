package redisguard;

import static redisguard.Threads.eventually;

import io.lettuce.core.cluster.SlotHash;
import java.io.IOException;
import java.util.List;
import java.util.stream.IntStream;

/** A fixture with a cluster of two primaries. */
abstract class TwoNodes extends Fixture {
  /** The owner of slots 0 to 8191, and so of the filter "orders". */
  Server low;

  Server high;
  private final int lowBus = Server.freePort();

  void startCluster(String lowModule, String highModule) throws IOException {
    low = node(lowModule, lowBus);
    high = node(highModule, Server.freePort());
    low.call("CLUSTER ADDSLOTSRANGE 0 8191");
    high.call("CLUSTER ADDSLOTSRANGE 8192 16383");
    low.call("CLUSTER SET-CONFIG-EPOCH 1");
    high.call("CLUSTER SET-CONFIG-EPOCH 2");
    high.call("CLUSTER MEET 127.0.0.1 " + low.port + " " + lowBus);
    for (Server node : List.of(low, high)) {
      eventually("the cluster is up", () -> node.call("CLUSTER INFO").contains("cluster_state:ok"));
      awaitAllSlots(node);
    }
  }

  /** A primary without slots. */
  Server addNode() throws IOException {
    return addNode(Server.module());
  }

  Server addNode(String module) throws IOException {
    Server node = node(module, Server.freePort());
    node.call("CLUSTER MEET 127.0.0.1 " + low.port + " " + lowBus);
    String id = node.call("CLUSTER MYID");
    for (Server old : List.of(low, high)) {
      eventually("the nodes have met", () -> old.call("CLUSTER NODES").contains(id));
    }
    // The client may take its map from any node.
    awaitAllSlots(node);
    return node;
  }

  private static void awaitAllSlots(Server node) {
    eventually(
        "the node knows every slot",
        () -> node.call("CLUSTER INFO").contains("cluster_slots_assigned:16384"));
  }

  private Server node(String module, int bus) throws IOException {
    String config = "cluster-enabled yes\ncluster-require-full-coverage no\ncluster-port " + bus;
    return closing(Server.withModule(dir, module, config));
  }

  GuardBuilder client() {
    return Guard.cluster(high.url()).timeout(Threads.PATIENCE);
  }

  static int slot(String key) {
    return SlotHash.getSlot(key);
  }

  /** The first id from a number on whose unsharded key is on the node. */
  String idOn(Server node, int from) {
    return IntStream.iterate(from, id -> id + 1)
        .mapToObj(id -> "" + id)
        .filter(id -> slot("order:" + id) < 8192 == (node == low))
        .findFirst()
        .orElseThrow();
  }
}
