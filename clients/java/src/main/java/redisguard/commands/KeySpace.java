package redisguard.commands;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.lettuce.core.codec.CRC16;
import java.util.List;
import java.util.stream.IntStream;
import redisguard.CacheOptions;
import redisguard.connection.Errors;

/**
 * The contract's names for keys and filters.
 *
 * @param filterName null without a filter
 * @param shards 0 when unsharded
 * @param version 0 when there is none
 */
public record KeySpace(String basePrefix, String filterName, int shards, int version) {
  public static KeySpace of(CacheOptions.Settings cache) {
    return new KeySpace(cache.prefix, cache.filter, cache.shards, cache.version);
  }

  public static int shardOf(String id, int shards) {
    return CRC16.crc16(id.getBytes(UTF_8)) % shards;
  }

  /** The version goes in front, where a policy's id_pattern cannot take it for part of the id. */
  public String prefix() {
    return version == 0 ? basePrefix : "v" + version + ":" + basePrefix;
  }

  /** The releases that may run beside this one, whose values its writes must remove too. */
  public List<KeySpace> neighbours() {
    return version == 0
        ? List.of(ofVersion(1))
        : List.of(ofVersion(version - 1), ofVersion(version + 1));
  }

  /** For a write to a neighbour. A user who may not touch version 1's keys runs no such version. */
  boolean excuses(Throwable error) {
    return version == 0 && Errors.code(error).equals("NOPERM");
  }

  public KeySpace ofVersion(int other) {
    return new KeySpace(basePrefix, filterName, shards, other);
  }

  public int shard(String id) {
    return shards == 0 ? 0 : shardOf(id, shards);
  }

  public String key(String id) {
    requireNonNull(id, "id");
    for (int at = 0; at < id.length(); at += Character.charCount(id.codePointAt(at))) {
      // UTF-8 turns a lone surrogate into '?', which is another id's key.
      if (Character.isSurrogate(id.charAt(at)) && Character.isBmpCodePoint(id.codePointAt(at))) {
        throw new IllegalArgumentException("an id must be valid Unicode");
      }
    }
    return shards == 0 ? prefix() + id : prefix() + "{" + shard(id) + "}:" + id;
  }

  public String filter(String id) {
    return filterName == null ? null : filterOfShard(shard(id));
  }

  public List<String> filters() {
    return filterName == null
        ? List.of()
        : IntStream.range(0, Math.max(1, shards)).mapToObj(this::filterOfShard).toList();
  }

  private String filterOfShard(int shard) {
    return shards == 0 ? filterName : filterName + ":" + shards + ":{" + shard + "}";
  }
}
