package redisguard.values;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Objects that a class keeps in its static final fields: its own instances, such as Kotlin's
 * objects, and comparators. They are stored by name, since code may compare them by identity.
 */
final class Constants {
  private static final ClassValue<Map<Object, Field>> VISIBLE =
      new ClassValue<>() {
        @Override
        protected Map<Object, Field> computeValue(Class<?> type) {
          Map<Object, Field> constants = new IdentityHashMap<>();
          if (!Layout.isJdks(type)) {
            Stream.concat(Stream.of(type.getInterfaces()), Stream.ofNullable(type.getSuperclass()))
                .forEach(parent -> constants.putAll(get(parent)));
            for (Field field : type.getDeclaredFields()) {
              Optional.ofNullable(valueOf(field)).ifPresent(it -> constants.put(it, field));
            }
          }
          return constants;
        }
      };

  private Constants() {}

  /** Looks in that class and its supertypes. Null if it is not there. */
  static Field find(Object value, Class<?> holder) {
    Map<Object, Field> constants = VISIBLE.get(holder);
    return constants.isEmpty() ? null : constants.get(value);
  }

  /** Null for any other field, so that stored data cannot ask for a secret. */
  static Object valueOf(Field field) {
    int modifiers = field.getModifiers();
    if (!Modifier.isStatic(modifiers)
        || !Modifier.isFinal(modifiers)
        || !field.trySetAccessible()) {
      return null;
    }
    try {
      Object value = field.get(null);
      return value instanceof Comparator || field.getDeclaringClass().isInstance(value)
          ? value
          : null;
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }
}
