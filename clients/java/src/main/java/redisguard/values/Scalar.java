package redisguard.values;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.MathContext;
import java.net.URI;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.MonthDay;
import java.time.OffsetTime;
import java.time.Period;
import java.time.Year;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Currency;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.ToLongFunction;

/** A JDK class whose instances never change, and whose equals compares all that they hold. */
record Scalar<T>(Class<T> type, BiConsumer<Output, T> writer, Function<Input, T> reader) {
  static final List<Scalar<?>> ALL =
      List.of(
          new Scalar<>(String.class, Output::text, Input::text),
          new Scalar<>(Long.class, Output::number, Input::number),
          new Scalar<>(Integer.class, (out, it) -> out.number(it), Input::small),
          new Scalar<>(Short.class, (out, it) -> out.number(it), in -> (short) in.number()),
          new Scalar<>(Byte.class, (out, it) -> out.number(it), in -> (byte) in.number()),
          new Scalar<>(Character.class, (out, it) -> out.number(it), in -> (char) in.number()),
          new Scalar<>(Boolean.class, (out, it) -> out.number(it ? 1 : 0), in -> in.number() == 1),
          new Scalar<>(
              Double.class,
              (out, it) -> out.number(Double.doubleToRawLongBits(it)),
              in -> Double.longBitsToDouble(in.number())),
          new Scalar<>(
              Float.class,
              (out, it) -> out.number(Float.floatToRawIntBits(it)),
              in -> Float.intBitsToFloat(in.small())),
          new Scalar<>(BigDecimal.class, Scalar::writeDecimal, Scalar::readDecimal),
          new Scalar<>(
              BigInteger.class,
              (out, it) -> out.bytes(it.toByteArray()),
              in -> new BigInteger(in.bytes())),
          pair(UUID.class, UUID::getMostSignificantBits, UUID::getLeastSignificantBits, UUID::new),
          pair(Instant.class, Instant::getEpochSecond, Instant::getNano, Instant::ofEpochSecond),
          pair(Duration.class, Duration::getSeconds, Duration::getNano, Duration::ofSeconds),
          pair(
              LocalDateTime.class,
              it -> it.toEpochSecond(ZoneOffset.UTC),
              LocalDateTime::getNano,
              (second, nano) -> LocalDateTime.ofEpochSecond(second, (int) nano, ZoneOffset.UTC)),
          single(LocalDate.class, LocalDate::toEpochDay, LocalDate::ofEpochDay),
          single(LocalTime.class, LocalTime::toNanoOfDay, LocalTime::ofNanoOfDay),
          single(Year.class, Year::getValue, year -> Year.of(year.intValue())),
          spelt(ZoneOffset.class, ZoneOffset::of),
          spelt(ZoneId.of("UTC").getClass(), ZoneId::of),
          spelt(Period.class, Period::parse),
          spelt(MonthDay.class, MonthDay::parse),
          spelt(OffsetTime.class, OffsetTime::parse),
          spelt(Currency.class, Currency::getInstance),
          spelt(MathContext.class, MathContext::new),
          spelt(URI.class, URI::create),
          new Scalar<>(
              Locale.class,
              (out, it) -> out.text(it.toLanguageTag()),
              in -> Locale.forLanguageTag(in.text())));

  private interface FromPair<T> {
    T make(long first, long second);
  }

  void write(Output out, Object value) {
    writer.accept(out, type.cast(value));
  }

  private static <T> Scalar<T> single(
      Class<T> type, ToLongFunction<T> number, Function<Long, T> make) {
    return new Scalar<>(
        type, (out, it) -> out.number(number.applyAsLong(it)), in -> make.apply(in.number()));
  }

  private static <T> Scalar<T> pair(
      Class<T> type, ToLongFunction<T> first, ToLongFunction<T> second, FromPair<T> from) {
    return new Scalar<>(
        type,
        (out, it) -> {
          out.number(first.applyAsLong(it));
          out.number(second.applyAsLong(it));
        },
        in -> from.make(in.number(), in.number()));
  }

  private static <T> Scalar<T> spelt(Class<T> type, Function<String, ?> parse) {
    return new Scalar<>(
        type, (out, it) -> out.text(it.toString()), in -> type.cast(parse.apply(in.text())));
  }

  private static void writeDecimal(Output out, BigDecimal number) {
    BigInteger digits = number.unscaledValue();
    boolean isLong = digits.bitLength() < Long.SIZE;
    out.number(2L * number.scale() + (isLong ? 0 : 1));
    if (isLong) {
      out.number(digits.longValue());
    } else {
      out.bytes(digits.toByteArray());
    }
  }

  private static BigDecimal readDecimal(Input in) {
    long head = in.number();
    return (head & 1) == 0
        ? BigDecimal.valueOf(in.number(), (int) (head >> 1))
        : new BigDecimal(new BigInteger(in.bytes()), (int) (head >> 1));
  }
}
