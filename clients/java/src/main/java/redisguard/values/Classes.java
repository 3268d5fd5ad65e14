package redisguard.values;

import java.io.Serializable;
import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.WildcardType;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/**
 * The classes that one application lets stored data name: those that it has stored itself, those
 * that its cached types declare and their subclasses, and its own serializable ones.
 */
public final class Classes {
  /** Their classes stand in fields of the JDK's types, where no declaration names them. */
  private static final List<String> COLLECTION_PACKAGES =
      List.of(Entities.COLLECTIONS, "kotlin.collections.");

  private final Map<Long, Layout> admitted = new ConcurrentHashMap<>();
  private final Set<Class<?>> declared = ConcurrentHashMap.newKeySet();
  private final Set<String> packages = ConcurrentHashMap.newKeySet();
  private final Set<Class<?>> holders = ConcurrentHashMap.newKeySet();
  private volatile ClassLoader loader = Thread.currentThread().getContextClassLoader();

  /** Takes the package of one of the application's classes, and all below it, for its own. */
  public void addApplication(Class<?> main) {
    packages.add(main.getPackageName() + ".");
    loader = main.getClassLoader();
  }

  /** Lets values have the comparators that are this class's constants. */
  public void addHolder(Class<?> holder) {
    holders.add(holder);
  }

  /** Says that a cached value may be of this type. The JDK's types let no subclass in. */
  public void declare(Type type) {
    if (type instanceof Class<?> plain) {
      if (plain.isArray()) {
        declare(plain.getComponentType());
      } else if (!Layout.isJdks(plain) && declared.add(plain)) {
        Stream.of(plain.getTypeParameters())
            .flatMap(variable -> Stream.of(variable.getBounds()))
            .forEach(this::declare);
      }
    } else if (type instanceof ParameterizedType generic) {
      declare(generic.getRawType());
      Stream.of(generic.getActualTypeArguments()).forEach(this::declare);
    } else if (type instanceof WildcardType wildcard) {
      Stream.of(wildcard.getUpperBounds()).forEach(this::declare);
    } else if (type instanceof GenericArrayType array) {
      declare(array.getGenericComponentType());
    }
  }

  Set<Class<?>> holders() {
    return holders;
  }

  /** Null unless it has been admitted. */
  Layout withShape(long shape) {
    return admitted.get(shape);
  }

  void admit(Layout layout) {
    if (!admitted.containsKey(layout.shape)) {
      Stream.of(layout.fields).map(Field::getGenericType).forEach(this::declare);
      admitted.put(layout.shape, layout);
    }
  }

  /** No code of the class runs before it has been allowed. */
  Layout admit(String name, long shape) throws ClassNotFoundException {
    Class<?> type = Class.forName(name, false, loader);
    if (!isAllowed(type)) {
      throw new IllegalArgumentException("nothing in this application caches " + name);
    }
    Layout layout = Layout.of(type);
    if (layout.shape != shape) {
      throw new IllegalArgumentException(name + " has changed");
    }
    admit(layout);
    return layout;
  }

  Class<?> holder(String name) throws ClassNotFoundException {
    Class<?> type = Class.forName(name, false, loader);
    if (!holders.contains(type) && !isAllowed(type)) {
      throw new IllegalArgumentException("nothing in this application caches " + name);
    }
    return type;
  }

  private boolean isAllowed(Class<?> type) {
    if (type.isArray()) {
      return isAllowed(type.getComponentType());
    }
    // No layout makes an instance of the JDK's. They are named only as enums, and for arrays.
    return Layout.isJdks(type)
        || COLLECTION_PACKAGES.stream().anyMatch(type.getName()::startsWith)
        || supertypes(type).anyMatch(declared::contains)
        || Serializable.class.isAssignableFrom(type)
            && packages.stream().anyMatch(type.getName()::startsWith);
  }

  /** The class itself too. */
  static Stream<Class<?>> supertypes(Class<?> type) {
    return Stream.concat(
        Stream.of(type),
        Stream.concat(Stream.of(type.getInterfaces()), Stream.ofNullable(type.getSuperclass()))
            .flatMap(Classes::supertypes));
  }
}
