package redisguard.boot;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Names the exception that a {@code @Cacheable} method throws for a row that does not exist. It is
 * cached as "no such row", and that answer, or the filter's, throws a new one.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface MissingRow {
  /** It needs a constructor that takes the method's arguments, a message, or nothing. */
  Class<? extends Exception> value();
}
