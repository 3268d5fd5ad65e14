package redisguard.values;

import static redisguard.values.Kind.Trait.MUTABLE;
import static redisguard.values.Kind.of;
import static redisguard.values.Kind.ofOnePart;
import static redisguard.values.Kind.parts;
import static redisguard.values.Kind.singleton;

import java.nio.charset.StandardCharsets;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.AbstractMap;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Calendar;
import java.util.Comparator;
import java.util.Date;
import java.util.GregorianCalendar;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.TimeZone;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** The JDK's classes that are neither scalars nor collections. */
final class Compounds {
  static final List<Kind> ALL =
      List.of(
          ofOnePart(Optional.empty(), it -> it.orElse(null), Optional::ofNullable),
          ofOnePart(
              OptionalInt.empty(),
              it -> it.stream().toArray(),
              it -> IntStream.of(it).findFirst()),
          ofOnePart(
              OptionalLong.empty(),
              it -> it.stream().toArray(),
              it -> LongStream.of(it).findFirst()),
          ofOnePart(
              OptionalDouble.empty(),
              it -> it.stream().toArray(),
              it -> Arrays.stream(it).findFirst()),
          of(
              OffsetDateTime.MIN,
              it -> parts(it.toLocalDateTime(), it.getOffset()),
              it -> OffsetDateTime.of((LocalDateTime) it[0], (ZoneOffset) it[1])),
          of(
              Instant.EPOCH.atZone(ZoneOffset.UTC),
              it -> parts(it.toLocalDateTime(), it.getOffset(), it.getZone()),
              it ->
                  ZonedDateTime.ofStrict(
                      (LocalDateTime) it[0], (ZoneOffset) it[1], (ZoneId) it[2])),
          ofOnePart(YearMonth.of(1, 1), it -> it.atDay(1), YearMonth::from),
          ofOnePart(new Date(0), Date::getTime, (Long it) -> new Date(it), MUTABLE),
          ofOnePart(new java.sql.Date(0), Date::getTime, java.sql.Date::new, MUTABLE),
          ofOnePart(new Time(0), Date::getTime, Time::new, MUTABLE),
          ofOnePart(new Timestamp(0), Timestamp::toInstant, Timestamp::from, MUTABLE),
          of(
              new GregorianCalendar(),
              it ->
                  parts(
                      it.getTimeInMillis(),
                      it.getTimeZone(),
                      it.getFirstDayOfWeek(),
                      it.getMinimalDaysInFirstWeek(),
                      it.isLenient()),
              Compounds::calendarOf,
              MUTABLE),
          ofOnePart(
              TimeZone.getTimeZone("UTC"),
              TimeZone::getID,
              (String id) -> TimeZone.getTimeZone(id),
              MUTABLE),
          of(
              Pattern.compile(""),
              it -> parts(it.pattern(), it.flags()),
              it -> Pattern.compile((String) it[0], (Integer) it[1])),
          singleton(StandardCharsets.UTF_8),
          ofOnePart(new BitSet(), BitSet::toByteArray, BitSet::valueOf, MUTABLE),
          ofOnePart(new AtomicInteger(), AtomicInteger::get, AtomicInteger::new, MUTABLE),
          ofOnePart(new AtomicLong(), AtomicLong::get, AtomicLong::new, MUTABLE),
          ofOnePart(new AtomicBoolean(), AtomicBoolean::get, AtomicBoolean::new, MUTABLE),
          ofOnePart(new AtomicReference<>(), AtomicReference::get, AtomicReference::new, MUTABLE),
          of(new Object(), it -> parts(), none -> new Object(), MUTABLE),
          of(Map.entry(0, 0), Compounds::keyAndValue, it -> Map.entry(it[0], it[1])),
          of(
              new AbstractMap.SimpleImmutableEntry<>(0, 0),
              Compounds::keyAndValue,
              it -> new AbstractMap.SimpleImmutableEntry<>(it[0], it[1])),
          of(
              new AbstractMap.SimpleEntry<>(0, 0),
              Compounds::keyAndValue,
              it -> new AbstractMap.SimpleEntry<>(it[0], it[1]),
              MUTABLE),
          singleton(String.CASE_INSENSITIVE_ORDER),
          singleton(Comparator.reverseOrder()),
          ofOnePart(
              String.CASE_INSENSITIVE_ORDER.reversed(),
              Comparator::reversed,
              Comparator::reversed));

  private Compounds() {}

  private static Object calendarOf(Object[] parts) {
    return new Calendar.Builder()
        .setCalendarType("gregory")
        .setInstant((Long) parts[0])
        .setTimeZone((TimeZone) parts[1])
        .setWeekDefinition((Integer) parts[2], (Integer) parts[3])
        .setLenient((Boolean) parts[4])
        .build();
  }

  static Object[] keyAndValue(Map.Entry<?, ?> entry) {
    return parts(entry.getKey(), entry.getValue());
  }
}
