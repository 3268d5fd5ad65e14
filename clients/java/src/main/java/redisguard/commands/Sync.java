package redisguard.commands;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import redisguard.connection.Request;

/** A reply to GUARD.BFSYNC. A field that is missing or malformed throws when it is read. */
public final class Sync {
  public static final String FIRST_CURSOR = "0";

  /** Of a layer's shape, and of an add: one byte, then a word. */
  private static final int RECORD_BYTES = 1 + Long.BYTES;

  private final Map<String, Object> fields = new HashMap<>();

  /** The size of one layer, and how many bits an id has in it. */
  public record Shape(int probes, long bytes) {}

  /** Bits to be ORed into a layer, from that byte. */
  public record Chunk(long layer, long offset, ByteBuffer bits) {}

  /** A hash whose bits are to be set in a layer. */
  public record Add(int layer, long hash) {}

  /**
   * How to confirm that a marked filter lacks an id.
   *
   * @param barrier the key to await
   * @param session what that barrier's proof must contain; empty if no proof will do
   */
  public record Feed(String barrier, String session) {
    public boolean isCoveredBy(String proof) {
      return !session.isEmpty() && proof.contains(session);
    }
  }

  public Sync(List<Object> reply) {
    for (int at = 0; at + 1 < reply.size(); at += 2) {
      if (reply.get(at) instanceof byte[] name) {
        fields.put(new String(name, UTF_8), reply.get(at + 1));
      }
    }
  }

  public static Request request(String filter, String cursor, long maxBytes, String prefix) {
    return Request.guard("BFSYNC", filter)
        .add(cursor)
        .option("MAXBYTES", maxBytes)
        .option("PREFIX", prefix);
  }

  public String state() {
    return text("state");
  }

  public String reason() {
    return text("reason");
  }

  public String cursor() {
    return text("cursor");
  }

  public long seed() {
    return number("seed");
  }

  public List<Shape> layers() {
    List<Shape> layers = new ArrayList<>();
    for (ByteBuffer rest = records("layers"); rest.hasRemaining(); ) {
      layers.add(new Shape(Byte.toUnsignedInt(rest.get()), rest.getLong()));
    }
    return layers;
  }

  public Chunk chunk() {
    return new Chunk(number("layer"), number("offset"), bytes("bits"));
  }

  public List<Add> adds() {
    List<Add> adds = new ArrayList<>();
    for (ByteBuffer rest = records("adds"); rest.hasRemaining(); ) {
      adds.add(new Add(Byte.toUnsignedInt(rest.get()), rest.getLong()));
    }
    return adds;
  }

  /** Zero if the gate has lapsed, and negative if it has no end. */
  public long gatingMillis() {
    return number("gating_ms");
  }

  /** Null unless the filter is marked. */
  public Feed feed() {
    return number("mark_age") == 0 ? null : new Feed(text("barrier"), text("feed"));
  }

  public boolean isDryRun() {
    return number("dry_run") != 0;
  }

  public static IllegalArgumentException malformed(String field) {
    return new IllegalArgumentException("the reply to GUARD.BFSYNC has a bad " + field + " field");
  }

  private ByteBuffer records(String name) {
    ByteBuffer records = bytes(name);
    if (records.remaining() % RECORD_BYTES != 0) {
      throw malformed(name);
    }
    return records;
  }

  private ByteBuffer bytes(String name) {
    return ByteBuffer.wrap(field(name, byte[].class)).order(LITTLE_ENDIAN);
  }

  private String text(String name) {
    return new String(field(name, byte[].class), UTF_8);
  }

  private long number(String name) {
    return field(name, Long.class);
  }

  private <T> T field(String name, Class<T> type) {
    if (!type.isInstance(fields.get(name))) {
      throw malformed(name);
    }
    return type.cast(fields.get(name));
  }
}
