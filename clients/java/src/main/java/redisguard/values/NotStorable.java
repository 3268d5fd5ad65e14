package redisguard.values;

import static java.util.Objects.requireNonNullElse;

import java.lang.reflect.Field;

/** A value would not come back as it is. The message names the field. */
public final class NotStorable extends RuntimeException {
  private static final long serialVersionUID = 1;

  private String place;

  /** The reason is the rest of a sentence that begins with the field. */
  public NotStorable(String why) {
    super(why, null, false, false);
  }

  /** The innermost field is kept, since a whole path can be very long. */
  NotStorable in(Field field) {
    if (place == null && !Entities.isHibernates(field.getDeclaringClass())) {
      place = field.getDeclaringClass().getName() + "." + field.getName();
    }
    return this;
  }

  @Override
  public String getMessage() {
    return requireNonNullElse(place, "the value") + " " + super.getMessage();
  }
}
