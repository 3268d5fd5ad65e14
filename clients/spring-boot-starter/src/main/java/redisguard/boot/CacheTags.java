package redisguard.boot;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Tags what a {@code @Cacheable} or {@link CacheableBatch} method returns. */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface CacheTags {
  /**
   * SpEL expressions over the arguments and {@code #result}, which in a batch is one row. Each
   * gives a tag, a collection of them, or null.
   */
  String[] value();
}
