package redisguard.boot;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Invalidates tags, in every cache, once the method has returned and its transaction commits. */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface EvictTags {
  /** SpEL expressions, as for {@link CacheTags}. */
  String[] value();

  /** How long the old values are served as stale while they are reloaded, such as "30s". */
  String soft() default "";
}
