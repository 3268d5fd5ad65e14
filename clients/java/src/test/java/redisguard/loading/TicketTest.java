package redisguard.loading;

import static java.time.Duration.ofMinutes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import org.junit.jupiter.api.Test;
import redisguard.Status;
import redisguard.commands.Answer;

class TicketTest {
  @Test
  void replyOvertakenByItsInvalidationIsNotKept() {
    LocalCache local = new LocalCache(100, ofMinutes(1), ofMinutes(1));
    Answer hit = new Answer(Status.HIT, new byte[0], null, -1, false, 0, null);
    LocalCache.Ticket overtaken = local.begin("a");
    local.invalidate("a");
    overtaken.keep(hit);
    local.begin("b").keep(hit);
    assertNull(local.get("a"));
    assertEquals(Status.HIT, local.get("b").status);
  }
}
