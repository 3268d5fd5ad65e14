package redisguard.boot;

import java.lang.reflect.Method;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.expression.Expression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.util.ObjectUtils;

/** The SpEL expressions of one method's tags. */
record TagExpressions(Method method, List<Expression> expressions, BeanFactory beans) {
  private static final ParameterNameDiscoverer NAMES = new DefaultParameterNameDiscoverer();

  static TagExpressions parse(Method method, String[] sources, BeanFactory beans) {
    SpelExpressionParser parser = new SpelExpressionParser();
    return new TagExpressions(
        method, Stream.of(sources).map(parser::parseExpression).toList(), beans);
  }

  /** Those of its {@link CacheTags}, if it has that. */
  static TagExpressions ofRows(Method method, BeanFactory beans) {
    CacheTags tags = AnnotatedElementUtils.findMergedAnnotation(method, CacheTags.class);
    return parse(method, tags == null ? new String[0] : tags.value(), beans);
  }

  boolean isEmpty() {
    return expressions.isEmpty();
  }

  List<String> evaluate(Object[] arguments, Object result) {
    var context = new MethodBasedEvaluationContext(null, method, arguments, NAMES);
    context.setBeanResolver(new BeanFactoryResolver(beans));
    context.setVariable("result", result);
    return expressions.stream()
        .map(expression -> expression.getValue(context))
        .flatMap(TagExpressions::items)
        .filter(Objects::nonNull)
        .map(Object::toString)
        .toList();
  }

  private static Stream<?> items(Object value) {
    if (value instanceof Collection<?> items) {
      return items.stream();
    }
    return ObjectUtils.isArray(value)
        ? Stream.of(ObjectUtils.toObjectArray(value))
        : Stream.ofNullable(value);
  }
}
