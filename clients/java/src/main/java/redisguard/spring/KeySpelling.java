package redisguard.spring;

import static java.util.stream.Collectors.joining;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.cache.interceptor.SimpleKey;
import org.springframework.util.ObjectUtils;
import org.springframework.util.ReflectionUtils;

/**
 * Spells a cache key as its toString does, but quotes a part that could pass for punctuation, so
 * that unequal keys differ.
 */
final class KeySpelling {
  private static final Pattern AMBIGUOUS_PART =
      Pattern.compile(", |^[\"\\[{]|[]}]$|^null$|^$|^SimpleKey \\[");
  private static final Pattern LOOKS_COMPOUND = Pattern.compile("\"|\\[|SimpleKey \\[");
  private static final Field PARAMETERS = ReflectionUtils.findField(SimpleKey.class, "params");

  static {
    ReflectionUtils.makeAccessible(PARAMETERS);
  }

  private KeySpelling() {}

  static String of(Object key) {
    if (key instanceof String text) {
      return LOOKS_COMPOUND.matcher(text).lookingAt() ? quoted(text) : text;
    }
    return key instanceof Number ? key.toString() : spell(key, false);
  }

  /** Such a key is not the id that a filter knows. */
  static boolean isCompound(Object key) {
    return key instanceof SimpleKey
        || key instanceof Collection
        || key instanceof Map
        || key.getClass().isArray();
  }

  private static String spell(Object key, boolean isPart) {
    if (key == null) {
      return "null";
    } else if (key instanceof SimpleKey) {
      return "SimpleKey " + spell(ReflectionUtils.getField(PARAMETERS, key), true);
    } else if (key.getClass().isArray()) {
      return spell(Arrays.asList(ObjectUtils.toObjectArray(key)), true);
    } else if (key instanceof Collection<?> items) {
      // Equal sets may list their items in any order.
      Stream<String> parts = items.stream().map(item -> spell(item, true));
      return (key instanceof Set ? parts.sorted() : parts).collect(joining(", ", "[", "]"));
    } else if (key instanceof Map<?, ?> map) {
      return map.entrySet().stream()
          .map(entry -> mapKey(entry.getKey()) + "=" + spell(entry.getValue(), true))
          .sorted()
          .collect(joining(", ", "{", "}"));
    } else if (key instanceof Record && key.toString().equals(record(key, String::valueOf))) {
      return record(key, part -> spell(part, true));
    }
    String text = own(key);
    return isPart && AMBIGUOUS_PART.matcher(text).find() ? quoted(text) : text;
  }

  private static String mapKey(Object key) {
    String text = spell(key, true);
    return text.contains("=") ? quoted(text) : text;
  }

  private static String record(Object key, Function<Object, String> spell) {
    return Stream.of(key.getClass().getRecordComponents())
        .map(RecordComponent::getAccessor)
        .peek(ReflectionUtils::makeAccessible)
        .map(part -> part.getName() + "=" + spell.apply(ReflectionUtils.invokeMethod(part, key)))
        .collect(joining(", ", key.getClass().getSimpleName() + "[", "]"));
  }

  private static String own(Object key) {
    Class<?> type = key.getClass();
    if (type == Date.class && ((Date) key).getTime() % 1000 != 0) {
      // Its toString leaves the milliseconds out.
      return ((Date) key).toInstant().toString();
    }
    if (type.getName().equals("org.springframework.data.domain.Unpaged")) {
      // It has no toString, unlike other pageables.
      return "Unpaged [sort: " + new BeanWrapperImpl(key).getPropertyValue("sort") + "]";
    }
    String text = key.toString();
    if (text.equals(type.getName() + "@" + Integer.toHexString(key.hashCode()))) {
      // It differs between processes, so an eviction would miss its key.
      throw new IllegalArgumentException("needs a toString of its own: " + type.getTypeName());
    }
    if (text.contains(", ") && !type.getModule().isNamed()) {
      refuseIfAmbiguous(key);
    }
    return text;
  }

  /** We cannot quote inside another class's toString. */
  private static void refuseIfAmbiguous(Object key) {
    List<Object> fields = new ArrayList<>();
    ReflectionUtils.doWithFields(
        key.getClass(),
        field -> fields.add(field.trySetAccessible() ? field.get(key) : null),
        field -> !Modifier.isStatic(field.getModifiers()));
    if (!(key instanceof Enum)
        && fields.stream().filter(String.class::isInstance).count() > 1
        && fields.stream().anyMatch(it -> it instanceof String text && text.contains(", "))) {
      throw new IllegalArgumentException(
          "has a field with \", \" in it, so another key could read the same: "
              + key.getClass().getTypeName()
              + ". Use a record, or a list of its fields");
    }
  }

  private static String quoted(String text) {
    return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"") + '"';
  }
}
