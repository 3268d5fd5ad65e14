package redisguard.loading;

import redisguard.Outcome;
import redisguard.Status;
import redisguard.Tagged;
import redisguard.localfilter.LocalFilter;

/**
 * How one id's read ended, and who else in this process may take that outcome.
 *
 * @param rejectedBy the copy that an ABSENT came from, or null
 */
record Result(Outcome<byte[]> outcome, GoodFor goodFor, LocalFilter rejectedBy) {
  enum GoodFor {
    EVERYONE,
    /** Whoever asked later may know of a newer row. */
    EARLIER_CALLERS,
    NOBODY_ELSE
  }

  Result(Outcome<byte[]> outcome, GoodFor goodFor) {
    this(outcome, goodFor, null);
  }

  /** The same, but for no caller who asked after its read began. */
  Result dated() {
    return goodFor == GoodFor.EVERYONE
        ? new Result(outcome, GoodFor.EARLIER_CALLERS, rejectedBy)
        : this;
  }

  static Result shared(Outcome<byte[]> outcome) {
    return new Result(outcome, GoodFor.EVERYONE);
  }

  static Result loaded(Tagged<byte[]> row, GoodFor goodFor) {
    Status status = row.value() == null ? Status.NULL : Status.LOADED;
    return new Result(Outcome.of(status, row.value()), goodFor);
  }
}
