package redisguard.commands;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.List;
import redisguard.connection.Connections;
import redisguard.connection.Request;

/**
 * The reply to GUARD.AWAIT.
 *
 * @param proof for a read to show with AFTER; null if the barrier was not passed
 */
public record Barrier(String proof, boolean isUnfollowed) {
  /** What a read shows when its barrier has failed. */
  public static final String NO_PROOF = "none";

  /** Blocks, on a connection of its own. */
  public static Barrier await(Connections connections, String key, Duration wait) {
    List<Object> reply = connections.callApart(Request.guard("AWAIT", key).add(wait), wait);
    String proof = reply.get(1) instanceof byte[] bytes ? new String(bytes, UTF_8) : null;
    return new Barrier(proof, Request.text(reply).equals("UNFOLLOWED"));
  }
}
