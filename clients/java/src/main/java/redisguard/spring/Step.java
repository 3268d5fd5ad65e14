package redisguard.spring;

import java.util.Collection;
import org.springframework.cache.interceptor.CacheOperation;
import org.springframework.cache.interceptor.CachePutOperation;

/** One cache annotation, in one call of its method. Its expressions are given the result. */
interface Step {
  CacheOperation getOperation();

  Collection<SpringCache> caches();

  /** Its condition, which is asked only once. */
  boolean applies(Object result);

  /** Its {@code unless}. */
  boolean stores(Object result);

  Object key(Object result);

  /** Whether the method must run, whatever is cached. */
  default boolean mayPut() {
    return getOperation() instanceof CachePutOperation put
        && (put.getCondition().contains("#result") || applies(null));
  }
}
