package redisguard.values;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import org.hibernate.Hibernate;

/** What Hibernate puts in an entity. A loaded collection is stored as a detached one. */
final class Entities {
  static final String COLLECTIONS = "org.hibernate.collection.";

  /** By name, since Hibernate may not be there. */
  private static final Set<String> LAZY =
      Set.of("org.hibernate.proxy.HibernateProxy", COLLECTIONS + "spi.PersistentCollection");

  private static final ClassValue<Boolean> MAY_BE_LAZY =
      new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          return Classes.supertypes(type)
              .map(Class::getName)
              .anyMatch(LAZY::contains);
        }
      };

  private Entities() {}

  static boolean isHibernates(Class<?> type) {
    return type.getName().startsWith("org.hibernate.");
  }

  /** Such as a session, or what an enhanced entity is tracked with. */
  static boolean isHibernatesOwn(Class<?> type) {
    return isHibernates(type) && !type.getName().startsWith(COLLECTIONS);
  }

  static boolean belongsToSession(Field field) {
    return isHibernates(field.getDeclaringClass())
        && (Modifier.isTransient(field.getModifiers()) || field.getName().equals("owner"));
  }

  /** The entity behind a proxy, or else the value itself. It loads nothing. */
  static Object loaded(Object value) {
    if (!MAY_BE_LAZY.get(value.getClass())) {
      return value;
    }
    if (!Hibernate.isInitialized(value)) {
      throw new NotStorable(
          "is a lazy relation that is not loaded. Fetch it in the query, or return a record");
    }
    return Hibernate.unproxy(value);
  }

  /** Entities often hash by identity. Inside Hibernate's collections, no class shows. */
  static Object keepingOrder(Object inner) {
    if (inner != null && inner.getClass() == HashSet.class) {
      return new LinkedHashSet<>((Set<?>) inner);
    }
    return inner != null && inner.getClass() == HashMap.class
        ? new LinkedHashMap<>((Map<?, ?>) inner)
        : inner;
  }
}
