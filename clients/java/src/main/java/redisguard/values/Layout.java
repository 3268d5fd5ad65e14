package redisguard.values;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.stream.Collectors.joining;

import com.dynatrace.hash4j.hashing.Hashing;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/** The fields of a class outside the JDK, and how to make an instance for them. */
final class Layout {
  private static final ClassValue<Layout> ALL =
      new ClassValue<>() {
        @Override
        protected Layout computeValue(Class<?> type) {
          return new Layout(type);
        }
      };

  /** A subclass of one of these is stored with its items. */
  private static final Set<Class<?>> CONTAINERS =
      Set.of(
          ArrayList.class,
          LinkedList.class,
          HashSet.class,
          LinkedHashSet.class,
          HashMap.class,
          LinkedHashMap.class);

  final Class<?> type;
  final Field[] fields;

  /** Differs once the class has gained, lost, renamed or retyped a field. */
  final long shape;

  /** Its nearest superclass in the JDK. */
  final Class<?> base;

  final boolean isRecord;
  final boolean hasItems;
  final boolean hasKeys;
  final boolean isImmutable;

  /** Null if instances cannot be copied. */
  private final Constructor<?> constructor;

  private Layout(Class<?> type) {
    this.type = type;
    isRecord = type.isRecord();
    List<Field> found = new ArrayList<>();
    Class<?> each = type;
    for (; each != null && !isJdks(each); each = each.getSuperclass()) {
      Stream.of(each.getDeclaredFields())
          .filter(Layout::isStored)
          .sorted(Comparator.comparing(Field::getName))
          .forEach(found::add);
    }
    if (isRecord) {
      List<String> names = Stream.of(type.getRecordComponents()).map(it -> it.getName()).toList();
      found.sort(Comparator.comparing(field -> names.indexOf(field.getName())));
    }
    base = requireNonNullElse(each, Object.class);
    fields = found.toArray(Field[]::new);
    hasItems = CONTAINERS.contains(base);
    hasKeys = Set.class.isAssignableFrom(type) || Map.class.isAssignableFrom(type);
    isImmutable = !hasItems && found.stream().allMatch(it -> Modifier.isFinal(it.getModifiers()));
    // An anonymous class is known only by a number, which the next build may give to another.
    String described =
        found.stream()
            .map(field -> field.getName() + " " + field.getGenericType().getTypeName())
            .collect(joining(",", type.getName() + base + type.getEnclosingMethod(), ""));
    shape = Hashing.xxh3_64().hashCharsToLong(described);
    constructor = canBeCopied() ? findConstructor() : null;
  }

  static Layout of(Class<?> type) {
    return ALL.get(type);
  }

  static boolean isJdks(Class<?> type) {
    ClassLoader loader = type.getClassLoader();
    return loader == null || loader == ClassLoader.getPlatformClassLoader();
  }

  /** Lombok works its hash code out again, and another JVM may need another. */
  private static boolean isStored(Field field) {
    return !Modifier.isStatic(field.getModifiers())
        && !field.getName().equals("$hashCodeCache")
        && !Entities.belongsToSession(field);
  }

  private boolean canBeCopied() {
    // AbstractList and its like hold only counters and views.
    boolean isBaseEmpty =
        List.of(Object.class, Record.class, Number.class).contains(base)
            || base.getName().startsWith("java.util.Abstract") && !base.isMemberClass();
    return !isJdks(type)
        && !type.isHidden()
        && !Modifier.isAbstract(type.getModifiers())
        && !Entities.isHibernatesOwn(type)
        && (isBaseEmpty || hasItems)
        && Stream.of(fields).allMatch(Field::trySetAccessible);
  }

  /** As in serialization, none of a class's own constructors runs, unless it is a record. */
  private Constructor<?> findConstructor() {
    try {
      Constructor<?> found;
      if (isRecord) {
        found =
            type.getDeclaredConstructor(
                Stream.of(fields).map(Field::getType).toArray(Class<?>[]::new));
      } else {
        Class<?> factory = Class.forName("sun.reflect.ReflectionFactory");
        found =
            (Constructor<?>)
                factory
                    .getMethod("newConstructorForSerialization", Class.class, Constructor.class)
                    .invoke(
                        factory.getMethod("getReflectionFactory").invoke(null),
                        type,
                        (hasItems ? base : Object.class).getConstructor());
      }
      return found.trySetAccessible() ? found : null;
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("cannot construct " + type.getName(), e);
    }
  }

  /** In a field such as {@code hash}, or as the places in a table of its own. */
  boolean keepsHashes(Object value) {
    try {
      for (Field field : isRecord ? new Field[0] : fields) {
        if (hasKeys && field.getType().isArray()
            || field.getType() == int.class
                && field.getName().toLowerCase(Locale.ROOT).contains("hash")
                && field.getInt(value) != 0) {
          return true;
        }
      }
      return false;
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  boolean isCopyable() {
    return constructor != null;
  }

  /** Takes a record's components, and nothing for another class. */
  Object make(Object... components) throws ReflectiveOperationException {
    return requireNonNull(constructor, type.getName()).newInstance(components);
  }
}
