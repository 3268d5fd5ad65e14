package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static redisguard.Threads.eventually;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.api.function.Executable;

/** The client against a stand-in that calls itself guard 0.1.0. */
@EnabledIfEnvironmentVariable(named = "GUARD_OLD_MODULE", matches = ".+")
class OldModuleTest extends TwoNodes {
  private static final String OLD = System.getenv("GUARD_OLD_MODULE");
  private static final String REFUSAL =
      "the server has redis-guard 0.1.0, and this client needs 0.2.0 or later:"
          + " upgrade the module first";

  private static void assertRefused(Executable call) {
    assertEquals(REFUSAL, assertThrows(GuardException.class, call).getMessage());
  }

  @Test
  void oneOldPrimaryFailsTheStart() throws IOException {
    startCluster(OLD, Server.module());
    assertRefused(client()::connect);
    assertRefused(client().startInOutage(true)::connect);
  }

  @Test
  void oldReplicaOrDeadPrimaryDoesNot() throws IOException {
    startCluster(Server.module(), Server.module());
    Server replica = addNode(OLD);
    replica.call("CLUSTER REPLICATE " + low.call("CLUSTER MYID"));
    eventually("it is known as a replica", () -> high.call("CLUSTER NODES").contains("slave"));
    low.kill();
    assertEquals("NULL", read(cache(client(), ORDERS), idOn(high, 100)));
    assertEquals(1, high.calls("guard.setnull"));
  }

  @Test
  void moduleIsRefusedAfterAnOutageUntilItIsUpgraded() throws IOException {
    Server redis = closing(Server.withModule(dir, OLD, ""));
    assertRefused(patient(redis.url())::connect);
    redis.kill();
    Guard guard = closing(patient(redis.url()).startInOutage(true).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    assertThrows(UnavailableException.class, () -> orders.invalidate("2"));

    redis.start();
    eventually("the outage is over", () -> !guard.isInOutage());
    assertRefused(() -> read(orders, "1"));
    assertRefused(() -> orders.invalidate("3"));
    assertRefused(() -> guard.throttle("rate:a", 1, Threads.PATIENCE));
    assertFalse(guard.isInOutage());
    assertEquals(0, db.queries.get());
    assertEquals(2, guard.pendingWrites());

    redis.kill();
    redis.replaceModule(OLD, Server.module());
    redis.start();
    eventually("the kept writes are made", () -> redis.calls("guard.invalidate") == 4);
    assertEquals("LOADED one", read(orders, "1"));
  }

  @Test
  void versionIsNotAskedWithEachRead() throws IOException {
    Server redis = server("");
    var orders = cache(patient(redis.url()), ORDERS);
    long asked = redis.calls("hello");
    long pings = redis.calls("ping");
    eventually(
        "a heartbeat has passed",
        () -> read(orders, "1").endsWith("one") && redis.calls("ping") > pings);
    assertEquals(asked, redis.calls("hello"));
  }
}
