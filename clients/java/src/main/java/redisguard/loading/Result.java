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
    /**
     * The row changed during the load, or a marked filter lacked it: whoever asked later may have
     * seen a newer row.
     */
    EARLIER_CALLERS,
    NOBODY_ELSE
  }

  Result(Outcome<byte[]> outcome, GoodFor goodFor) {
    this(outcome, goodFor, null);
  }

  static Result shared(Outcome<byte[]> outcome) {
    return new Result(outcome, GoodFor.EVERYONE);
  }

  static Result loaded(Tagged<byte[]> row, GoodFor goodFor) {
    Status status = row.value() == null ? Status.NULL : Status.LOADED;
    return new Result(Outcome.of(status, row.value()), goodFor);
  }
}
