package redisguard.loading;

import java.time.Duration;
import java.util.function.Predicate;
import redisguard.BatchLoader;
import redisguard.ReadOptions;
import redisguard.Tagged;
import redisguard.Transaction;
import redisguard.commands.Answer;

/**
 * What one call asks for.
 *
 * @param mayProbe false for a loader that tags, since the probe's marker would lack its tags
 * @param transaction null outside one
 * @param isWary this call has met a value that it cannot decode
 */
public record Query(
    ReadOptions options,
    BatchLoader<Tagged<byte[]>> loader,
    boolean mayProbe,
    Transaction transaction,
    Predicate<byte[]> isDecodable,
    boolean isWary) {

  public Query wary() {
    return new Query(options, loader, mayProbe, transaction, isDecodable, true);
  }

  boolean rejects(byte[] value) {
    return value != null && isWary && !isDecodable.test(value);
  }

  /** A value that is due for a refresh is looked at too, so that the lease is not spent on it. */
  boolean rejects(Answer answer) {
    boolean isLookedAt = answer.value() != null && (isWary || answer.token() != null);
    return isLookedAt && !isDecodable.test(answer.value());
  }

  /**
   * Asked once the lease is granted. Any change that a snapshot this young cannot see still has its
   * settle window open, and the server ends the fill with that window. A read with
   * maxStaleness cannot wait for that, so the snapshot stays the transaction's own.
   */
  boolean mayFill(Duration settle) {
    return transaction == null
        || options.maxStaleness() == null
            && settle != null
            && transaction.age().compareTo(settle) < 0;
  }
}
