package redisguard.boot;

import java.time.Duration;
import java.util.Map;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.util.unit.DataSize;

/**
 * The settings under {@code redis-guard}. The connection's are under {@code spring.data.redis}.
 *
 * @param keyPrefix Goes in front of each cache's name in its keys.
 * @param localCache How many answers to keep in this process. Zero for none.
 * @param absentTtl How long the local cache keeps an ABSENT answer, or a tagged one.
 * @param outageServing How long the local cache serves while Redis is down.
 * @param outageLoads How many methods may load at once while Redis is down.
 * @param waitingConnections How many connections may wait on the server for another's load.
 * @param pendingWrites How many failed evictions are kept for a retry.
 * @param confirmations How many calls may wait at once for the database's follower. Further ones
 *     load. With zero, a missing row is never confirmed.
 * @param confirmWait How long a barrier may take, up to a minute. Its calls then load.
 * @param confirmInterval The least time between two barriers of one cache.
 * @param replicaWait How long a lock may take to reach the replicas that could be promoted. With
 *     zero it counts at once, and a failover can grant it twice.
 * @param startInOutage Whether the application starts while Redis is down.
 * @param moving Whether instances with Spring Data Redis's cache may be running too. Nothing is
 *     then cached, and evictions reach their keys as well.
 * @param inMemory For tests: caches, locks and rate limits work in this process, with no Redis.
 * @param defaults Settings for every cache.
 * @param caches Settings by the cache's name.
 */
@ConfigurationProperties("redis-guard")
public record GuardProperties(
    @DefaultValue("guard:") String keyPrefix,
    @DefaultValue("0") long localCache,
    @DefaultValue("1s") Duration absentTtl,
    @DefaultValue("5m") Duration outageServing,
    @DefaultValue("16") int outageLoads,
    @DefaultValue("32") int waitingConnections,
    @DefaultValue("10000") int pendingWrites,
    @DefaultValue("10000") int confirmations,
    @DefaultValue("1s") Duration confirmWait,
    @DefaultValue("1ms") Duration confirmInterval,
    @DefaultValue("1s") Duration replicaWait,
    @DefaultValue("true") boolean startInOutage,
    @DefaultValue("false") boolean moving,
    @DefaultValue("false") boolean inMemory,
    @DefaultValue Cache defaults,
    @DefaultValue Map<String, Cache> caches) {

  /**
   * One cache's settings. A time that is not set comes from the server's policy.
   *
   * @param prefix The start of its keys, in place of the key prefix and its name.
   * @param filter The filter that turns away ids that do not exist.
   * @param localFilter Whether to keep an exact copy of the filter in this process. As a default,
   *     it is for the caches that have a filter.
   * @param localFilterMaxAge How old that copy may be, which turns it on. A row that another
   *     instance has added may be missing for that long. Zero is exact.
   * @param localFilterMaxBytes The largest filter to copy. If not set, 256MB or a quarter of the
   *     heap, whichever is less.
   * @param syncInterval The least time between two syncs of the copy. 5ms if not set.
   * @param shards How many hash tags its keys and filter are spread over, in a cluster.
   * @param version A number to raise when old and new code cannot read each other's values.
   * @param ttl How long a value is fresh.
   * @param jitter The most that is added to the TTL at random.
   * @param stale How much longer a value is served while one caller refreshes it.
   * @param early How close to the end of its freshness a value is refreshed.
   * @param nullTtl How long a missing row is cached.
   * @param lease How long a dead instance's load holds up the others.
   * @param loadTimeout How long a method that hangs holds up other callers. If not set, 30s in this
   *     instance and the policy's time in the others.
   * @param settle How long after an eviction old snapshots may still be read. 2s if not set.
   * @param maxStaleness On a followed cache, how old a value may be. Zero is as consistent as the
   *     database. With no follower, every call loads.
   * @param maxWait How long a call waits for another's load. 5s if not set.
   * @param backoff How long nobody loads a key after the database failed. 1s if not set.
   * @param type The class of its values, if it is a library's and no cached method names it.
   */
  public record Cache(
      String prefix,
      String filter,
      Boolean localFilter,
      Duration localFilterMaxAge,
      DataSize localFilterMaxBytes,
      Duration syncInterval,
      Integer shards,
      Integer version,
      Duration ttl,
      Duration jitter,
      Duration stale,
      Duration early,
      Duration nullTtl,
      Duration lease,
      Duration loadTimeout,
      Duration settle,
      Duration maxStaleness,
      Duration maxWait,
      Duration backoff,
      Class<?> type) {}
}
