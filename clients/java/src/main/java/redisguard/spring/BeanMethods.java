package redisguard.spring;

import java.lang.reflect.Method;
import java.util.Objects;
import java.util.stream.Stream;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** The methods of an application's beans, so that a mistake in one shows at its start. */
public final class BeanMethods {
  /** A method, and the class of the bean that has it. */
  public record Found(Method method, Class<?> type) {}

  private BeanMethods() {}

  /** It makes no bean. */
  public static Stream<Found> of(ListableBeanFactory beans) {
    return Stream.of(beans.getBeanDefinitionNames())
        .<Class<?>>map(name -> beans.getType(name, false))
        .filter(Objects::nonNull)
        .<Class<?>>map(ClassUtils::getUserClass)
        .filter(type -> !type.getName().startsWith("org.springframework."))
        .distinct()
        .flatMap(BeanMethods::of);
  }

  private static Stream<Found> of(Class<?> type) {
    try {
      return Stream.of(ReflectionUtils.getUniqueDeclaredMethods(type))
          .filter(ReflectionUtils.USER_DECLARED_METHODS::matches)
          .map(method -> new Found(method, type));
    } catch (IllegalStateException e) {
      // A library's bean may name classes that this application lacks.
      return Stream.empty();
    }
  }
}
