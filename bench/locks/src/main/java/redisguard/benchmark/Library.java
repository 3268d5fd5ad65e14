package redisguard.benchmark;

import java.time.Duration;
import java.util.concurrent.locks.Lock;
import org.redisson.Redisson;
import org.redisson.config.Config;
import redisguard.Guard;

/** Each with its default settings, and a reentrant lock that is renewed while it is held. */
enum Library {
  GUARD,
  REDISSON;

  /** Redisson waits for a replica only if it is told that there is one. Null is none. */
  Lock connect(String primary, String replica) {
    String key = "lock:" + this;
    if (this == GUARD) {
      return Guard.connect(primary).reentrantLock(key, Duration.ofSeconds(30));
    }
    Config config = new Config();
    if (replica == null) {
      config.useSingleServer().setAddress(primary);
    } else {
      config.useMasterSlaveServers().setMasterAddress(primary).addSlaveAddress(replica);
    }
    return Redisson.create(config).getLock(key);
  }
}
