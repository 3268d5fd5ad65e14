package redisguard.spring;

import org.springframework.cache.Cache;
import org.springframework.cache.interceptor.CacheErrorHandler;
import redisguard.RefusedException;

/** Spring calls the method when a handler swallows a read's error, which would undo a refusal. */
record KeepRefusals(CacheErrorHandler handler) implements CacheErrorHandler {
  @Override
  public void handleCacheGetError(RuntimeException error, Cache cache, Object key) {
    if (error instanceof RefusedException) {
      throw error;
    }
    handler.handleCacheGetError(error, cache, key);
  }

  @Override
  public void handleCachePutError(RuntimeException error, Cache cache, Object key, Object value) {
    handler.handleCachePutError(error, cache, key, value);
  }

  @Override
  public void handleCacheEvictError(RuntimeException error, Cache cache, Object key) {
    handler.handleCacheEvictError(error, cache, key);
  }

  @Override
  public void handleCacheClearError(RuntimeException error, Cache cache) {
    handler.handleCacheClearError(error, cache);
  }
}
