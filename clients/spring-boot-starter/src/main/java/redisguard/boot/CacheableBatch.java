package redisguard.boot;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Caches each row of a method that takes a list, set or collection of ids and returns a map by id.
 * The method is called with the missing ids alone.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface CacheableBatch {
  /** The cache's name. A {@code @Cacheable} method for one id can share it. */
  String value();
}
