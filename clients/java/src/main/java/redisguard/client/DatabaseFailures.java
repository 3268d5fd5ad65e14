package redisguard.client;

import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;

/** Tells a failing database from a loader's own answers, such as "not found" or "forbidden". */
final class DatabaseFailures {
  /** By name, since few applications have all of these libraries. */
  private static final Set<String> FAILURES =
      Set.of(
          "java.io.IOException",
          "java.sql.SQLException",
          "java.util.concurrent.TimeoutException",
          "org.springframework.dao.DataAccessException",
          "org.springframework.transaction.TransactionException",
          "jakarta.persistence.PersistenceException",
          "io.r2dbc.spi.R2dbcException",
          "com.mongodb.MongoException",
          "com.datastax.oss.driver.api.core.DriverException",
          "org.apache.ibatis.exceptions.PersistenceException",
          "org.jooq.exception.DataAccessException");

  /** Their subclasses that say what the database holds. */
  private static final Set<String> ANSWERS =
      Set.of(
          "org.springframework.dao.DataRetrievalFailureException",
          "jakarta.persistence.NoResultException",
          "jakarta.persistence.EntityNotFoundException",
          "org.jooq.exception.NoDataFoundException");

  private static final int MOST_CAUSES = 20;

  private DatabaseFailures() {}

  static boolean isOwnError(Throwable error) {
    return Stream.iterate(error, Objects::nonNull, Throwable::getCause)
        .limit(MOST_CAUSES)
        .noneMatch(cause -> isAny(cause, FAILURES) && !isAny(cause, ANSWERS));
  }

  private static boolean isAny(Throwable error, Set<String> names) {
    return Stream.<Class<?>>iterate(error.getClass(), Objects::nonNull, Class::getSuperclass)
        .anyMatch(type -> names.contains(type.getName()));
  }
}
