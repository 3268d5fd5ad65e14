package redisguard;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;

/** The client against the first release of the module. */
@EnabledIfEnvironmentVariable(named = "GUARD_OLD_MODULE", matches = ".+")
class OldModuleTest extends TwoNodes {
  private static final String OLD = System.getenv("GUARD_OLD_MODULE");

  @Test
  void filterOnAnOldNodeGates() throws IOException {
    startCluster(OLD, Server.module());
    assertGated();
  }

  @Test
  void keysOnAnOldNodeAreGated() throws IOException {
    startCluster(Server.module(), OLD);
    assertGated();
  }

  private void assertGated() {
    var orders = cache(client(), FILTERED);
    String real = idOn(high, 100);
    db.rows.put(real, "row");
    rebuild(orders);
    assertEquals("LOADED row", read(orders, real));
    assertEquals("ABSENT", read(orders, idOn(high, 500)));
    long gets = high.calls("guard.get");
    assertEquals("HIT row", read(orders, real));
    assertEquals(gets + 1, high.calls("guard.get"));
  }

  @Test
  void tagsAreRefusedAndNotDropped() throws IOException {
    Guard guard = closing(patient(closing(Server.withModule(dir, OLD, "")).url()).connect());
    var orders = guard.cache(ORDERS, Codec.STRING);
    String refusal = assertThrows(GuardException.class, () -> readTagged(orders, "1")).getMessage();
    assertTrue(refusal.contains("TAGS"), refusal);
    assertEquals("LOADED one", read(orders, "1"));
    assertEquals(
        "GUARD.INVALIDATETAG needs a guard module with tags",
        assertThrows(GuardException.class, () -> guard.invalidateTag("all")).getMessage());
  }
}
