package redisguard.boot;

import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import org.springframework.beans.BeanUtils;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.util.ClassUtils;

/**
 * A method's {@link MissingRow} exception.
 *
 * @param constructor takes the method's arguments, or else a message or nothing
 */
record MissingRows(Constructor<? extends Exception> constructor, boolean takesArguments) {
  /** Null if the method has none. */
  static MissingRows of(Method method) {
    MissingRow missing = AnnotatedElementUtils.findMergedAnnotation(method, MissingRow.class);
    if (missing == null) {
      return null;
    }
    Class<?>[][] choices = {method.getParameterTypes(), {String.class}, {}};
    for (Class<?>[] parameters : choices) {
      try {
        return new MissingRows(
            missing.value().getDeclaredConstructor(parameters), parameters == choices[0]);
      } catch (NoSuchMethodException e) {
        continue;
      }
    }
    throw new IllegalStateException(
        missing.value().getName()
            + " needs a constructor that takes the arguments of "
            + ClassUtils.getQualifiedMethodName(method)
            + ", a message, or nothing");
  }

  boolean isThrown(Exception error) {
    return constructor.getDeclaringClass().isInstance(error);
  }

  Exception create(String id, Object[] arguments) {
    if (takesArguments) {
      return BeanUtils.instantiateClass(constructor, arguments);
    }
    return constructor.getParameterCount() == 0
        ? BeanUtils.instantiateClass(constructor)
        : BeanUtils.instantiateClass(constructor, id + " was not found");
  }
}
