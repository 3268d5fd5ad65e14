package redisguard;

import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;

/** Turns a scenario's settings into the client's. */
final class ScenarioSettings {
  private ScenarioSettings() {}

  static RebuildOptions size(long capacity) {
    return RebuildOptions.forCapacity(capacity).withErrorRate(0.000000001);
  }

  static Duration time(JsonNode millis) {
    return millis.isMissingNode() ? null : ofMillis(millis.asLong());
  }

  static GuardBuilder client(GuardBuilder builder, JsonNode settings) {
    builder.timeout(ofMinutes(1));
    for (var setting : settings.properties()) {
      JsonNode value = setting.getValue();
      switch (setting.getKey()) {
        case "timeout" -> builder.timeout(time(value));
        case "local_cache" -> builder.localCache(value.asLong());
        case "absent_ttl" -> builder.absentTtl(time(value));
        case "outage_serving" -> builder.outageServing(time(value));
        case "outage_loads" -> builder.outageLoads(value.asInt());
        case "background_refreshes" -> builder.backgroundRefreshes(value.asInt());
        case "waiting_connections" -> builder.waitingConnections(value.asInt());
        case "start_in_outage" -> builder.startInOutage(value.asBoolean());
        case "pending_writes" -> builder.pendingWrites(value.asInt());
        case "confirmations" -> builder.confirmations(value.asInt());
        case "replica_wait" -> builder.replicaWait(time(value));
        case "confirm_wait" -> builder.confirmWait(time(value));
        case "confirm_interval" -> builder.confirmInterval(time(value));
        default -> throw new AssertionError("unknown setting " + setting);
      }
    }
    return builder;
  }

  static CacheOptions cache(JsonNode settings, ScenarioDatabase db) {
    CacheOptions options =
        CacheOptions.prefix(settings.path("prefix").asText("order:")).maxWait(ofMinutes(1));
    for (var setting : settings.properties()) {
      options = with(options, setting.getKey(), settings, db);
    }
    return options;
  }

  private static CacheOptions with(
      CacheOptions options, String name, JsonNode settings, ScenarioDatabase db) {
    JsonNode value = settings.get(name);
    return switch (name) {
      case "prefix", "decodable" -> options;
      case "filter" -> options.filter(value.asText());
      case "shards" -> options.shards(value.asInt());
      case "version" -> options.version(value.asInt());
      case "ttl" -> options.ttl(time(value));
      case "jitter" -> options.ttl(ofMillis(settings.path("ttl").asLong()), time(value));
      case "stale" -> value.isTextual() ? options.staleForever() : options.stale(time(value));
      case "early" -> options.early(time(value));
      case "null_ttl" -> options.nullTtl(time(value));
      case "lease" -> options.lease(time(value));
      case "load_timeout" -> options.loadTimeout(time(value));
      case "settle" -> options.settle(time(value));
      case "max_staleness" -> options.maxStaleness(time(value));
      case "max_wait" -> options.maxWait(time(value));
      case "backoff" -> options.backoff(time(value));
      case "refresh_inline" -> options.refreshInline(value.asBoolean());
      case "local_filter" ->
          value.asBoolean() && !settings.has("local_filter_max_age")
              ? options.localFilter()
              : options;
      case "local_filter_max_age" -> options.localFilter(time(value));
      case "local_filter_max_bytes" -> options.localFilterMaxBytes(value.asLong());
      case "sync_interval" -> options.syncInterval(time(value));
      case "own_errors" ->
          options.ownErrors(error -> ScenarioDatabase.OWN_ERROR.equals(error.getMessage()));
      case "probe" -> options.probe(ids -> db.query("probe", ids).keySet());
      case "filter_source" ->
          options.filterSource(
              size(value.get("capacity").asLong()), time(value.get("every")), db::scan);
      default -> throw new AssertionError("unknown setting " + name);
    };
  }

  static Codec<String> codec(JsonNode settings) {
    return Codec.of(
        Codec.STRING::encode,
        bytes -> {
          String text = Codec.STRING.decode(bytes);
          if (settings.has("decodable") && text.equals("bad")) {
            throw new IOException("bad value");
          }
          return text;
        });
  }
}
