package redisguard;

import static redisguard.Threads.eventually;

import io.lettuce.core.cluster.SlotHash;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import redisguard.connection.Errors;

/** The servers of a scenario: one node, a primary and a replica under Sentinel, or a cluster. */
final class Topology implements AutoCloseable {
  final List<Server> primaries = new ArrayList<>();
  Server replica;
  Server sentinel;

  Topology(Path dir, String kind) throws IOException {
    if (kind.equals("cluster")) {
      formCluster(dir);
      return;
    }
    Server primary = Server.withModule(dir, "");
    primaries.add(primary);
    if (kind.equals("sentinel")) {
      replica = Server.withModule(dir, "replicaof 127.0.0.1 " + primary.port);
      replica.awaitInStepWith(primary);
      sentinel = Server.sentinel(dir, "sentinel monitor guard 127.0.0.1 " + primary.port + " 1");
    }
  }

  private void formCluster(Path dir) throws IOException {
    int bus = 0;
    for (String slots : List.of("0 8191", "8192 16383")) {
      bus = Server.freePort();
      Server node = Server.withModule(dir, "cluster-enabled yes\ncluster-port " + bus);
      node.call("CLUSTER ADDSLOTSRANGE " + slots);
      primaries.add(node);
    }
    primaries.get(0).call("CLUSTER MEET 127.0.0.1 " + primaries.get(1).port + " " + bus);
    awaitCluster();
  }

  private void awaitCluster() {
    eventually(
        "the cluster is up",
        () -> each("CLUSTER INFO").stream().allMatch(info -> info.contains("cluster_state:ok")));
  }

  GuardBuilder client() {
    return client("");
  }

  /** The login is empty, or "user:password@". */
  GuardBuilder client(String login) {
    if (sentinel != null) {
      return Guard.builder("redis-sentinel://" + login + "127.0.0.1:" + sentinel.port + "#guard");
    }
    String[] urls =
        primaries.stream().map(it -> it.url().replace("//", "//" + login)).toArray(String[]::new);
    return urls.length > 1 ? Guard.cluster(urls) : Guard.builder(urls[0]);
  }

  void reset(String policy) {
    each("CONFIG SET min-replicas-to-write 0 maxmemory 0 maxclients 1000 guard.policies {}");
    each("FLUSHALL");
    each("CONFIG RESETSTAT");
    each("GUARD.RESETSTAT");
    if (policy != null) {
      primaries.forEach(primary -> primary.setPolicy(policy));
    }
  }

  List<String> each(String line) {
    return primaries.stream().map(primary -> primary.call(line)).toList();
  }

  String call(String line) {
    try {
      return primaries.get(0).call(line);
    } catch (GuardException e) {
      if (Errors.code(e).equals("MOVED")) {
        return primaries.get(1).call(line);
      }
      throw e;
    }
  }

  long info(String field) {
    return primaries.stream().mapToLong(primary -> primary.info(field + ":")).sum();
  }

  long time() {
    String[] time = primaries.get(0).call("TIME").split(" ");
    return Long.parseLong(time[0]) * 1000 + Long.parseLong(time[1]) / 1000;
  }

  long sent(String command) {
    Pattern line =
        Pattern.compile(
            "(?im)^cmdstat_" + Pattern.quote(command) + ":calls=(\\d+).*failed_calls=(\\d+)");
    return each("INFO commandstats").stream()
        .flatMap(info -> line.matcher(info).results())
        .mapToLong(found -> Long.parseLong(found.group(1)) - Long.parseLong(found.group(2)))
        .sum();
  }

  private List<Server> nodes() {
    return Stream.concat(primaries.stream(), Stream.ofNullable(replica)).toList();
  }

  void kill() {
    nodes().forEach(Server::kill);
  }

  void killSecond() {
    primaries.get(1).kill();
  }

  void restart() throws IOException {
    for (Server node : nodes()) {
      node.start();
    }
    if (primaries.size() > 1) {
      awaitCluster();
    }
  }

  void failOver() {
    replica.awaitInStepWith(primaries.get(0));
    eventually(
        "Sentinel sees the replica",
        () -> sentinel.call("SENTINEL REPLICAS guard").contains("master-link-status ok"));
    sentinel.call("SENTINEL FAILOVER guard");
    eventually(
        "Sentinel names the replica",
        () -> sentinel.call("SENTINEL GET-MASTER-ADDR-BY-NAME guard", 1).equals("" + replica.port));
    replica = primaries.set(0, replica);
  }

  void startMoving(String key) {
    int slot = SlotHash.getSlot(key);
    Server from = firstOwner(slot);
    Server to = other(from);
    to.call("CLUSTER SETSLOT " + slot + " IMPORTING " + from.call("CLUSTER MYID"));
    from.call("CLUSTER SETSLOT " + slot + " MIGRATING " + to.call("CLUSTER MYID"));
    migrate(from, key);
  }

  void finishMoving(String key) {
    int slot = SlotHash.getSlot(key);
    Server from = firstOwner(slot);
    String list = "CLUSTER GETKEYSINSLOT " + slot + " 1000";
    for (String keys = from.call(list); !keys.isEmpty(); keys = from.call(list)) {
      migrate(from, keys);
    }
    String give = "CLUSTER SETSLOT " + slot + " NODE " + other(from).call("CLUSTER MYID");
    other(from).call(give);
    from.call(give);
  }

  /** The two spaces are MIGRATE's empty key. */
  private void migrate(Server from, String keys) {
    from.call("MIGRATE 127.0.0.1 " + other(from).port + "  0 50000 KEYS " + keys);
  }

  private Server firstOwner(int slot) {
    return primaries.get(slot < 8192 ? 0 : 1);
  }

  private Server other(Server primary) {
    return primaries.get(1 - primaries.indexOf(primary));
  }

  @Override
  public void close() throws IOException {
    for (Server server : Stream.concat(Stream.ofNullable(sentinel), nodes().stream()).toList()) {
      server.close();
    }
  }
}
