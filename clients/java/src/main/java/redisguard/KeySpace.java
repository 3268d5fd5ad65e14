package redisguard;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.lettuce.core.codec.CRC16;
import java.util.List;
import java.util.stream.IntStream;

/**
 * The contract's names for keys and filters.
 *
 * @param filterName null without a filter
 * @param shards 0 when unsharded
 */
record KeySpace(String prefix, String filterName, int shards) {
  static int shardOf(String id, int shards) {
    return CRC16.crc16(id.getBytes(UTF_8)) % shards;
  }

  int shard(String id) {
    return shards == 0 ? 0 : shardOf(id, shards);
  }

  String key(String id) {
    // UTF-8 turns a lone surrogate into '?', which is another id's key.
    Checks.that(
        requireNonNull(id, "id")
            .codePoints()
            .noneMatch(c -> Character.getType(c) == Character.SURROGATE),
        "an id must be valid Unicode");
    return shards == 0 ? prefix + id : prefix + "{" + shard(id) + "}:" + id;
  }

  String filter(String id) {
    return filterName == null ? null : filterOfShard(shard(id));
  }

  List<String> filters() {
    return filterName == null
        ? List.of()
        : IntStream.range(0, Math.max(1, shards)).mapToObj(this::filterOfShard).toList();
  }

  private String filterOfShard(int shard) {
    return shards == 0 ? filterName : filterName + ":" + shards + ":{" + shard + "}";
  }
}
