package redisguard.boot;

import java.util.List;
import redisguard.spring.Extras;

/**
 * A method's {@link CacheTags} and {@link MissingRow}.
 *
 * @param missingRows null without the second
 */
record MethodExtras(TagExpressions expressions, MissingRows missingRows) implements Extras {
  @Override
  public boolean hasTags() {
    return !expressions.isEmpty();
  }

  @Override
  public List<String> tags(Object[] arguments, Object row) {
    return expressions.evaluate(arguments, row);
  }

  @Override
  public boolean meansNoRow(Exception error) {
    return missingRows != null && missingRows.isThrown(error);
  }

  @Override
  public Exception forNoRow(String id, Object[] arguments) {
    return missingRows == null ? null : missingRows.create(id, arguments);
  }
}
