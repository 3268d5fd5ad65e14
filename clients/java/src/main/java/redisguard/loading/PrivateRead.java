package redisguard.loading;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import redisguard.Outcome;
import redisguard.Status;
import redisguard.Transaction;
import redisguard.commands.Answer;
import redisguard.connection.Deadline;

/**
 * A read that shares its load with nobody, waits for no other load and keeps nobody waiting: in a
 * transaction that writes or is old, or in a loader that could wait for itself. Cached values, the
 * filter and the budgets still apply.
 */
final class PrivateRead {
  private PrivateRead() {}

  static Map<String, Outcome<byte[]>> run(Table table, Query query, Collection<String> ids) {
    Questions questions = new Questions(table, table.reads().passing(), query);
    Map<String, Answer> answers = askAndConfirm(questions, ids);
    Transaction transaction = query.transaction();
    boolean mayFill = transaction != null && query.mayFill(table.settings().settle);
    Map<String, Outcome<byte[]>> outcomes = new HashMap<>();
    Map<String, Answer> unguarded = new LinkedHashMap<>();
    List<String> missing = new ArrayList<>();
    answers.forEach(
        (id, answer) -> {
          boolean isDue = answer.token() != null && (mayFill || answer.isMiss());
          if (isDue || answer.status() == Status.BUSY) {
            missing.add(id);
          } else if (!answer.isMiss()) {
            outcomes.put(id, answer.outcome());
            if (answer.status() == Status.ABSENT && questions.screening.hasRejected(id)) {
              table.tally().localRejections.increment();
            }
          } else if (outcomes.computeIfAbsent(id, it -> questions.keptForOutage(id, answer))
              == null) {
            unguarded.put(id, answer);
          }
        });
    Loads loads = new Loads(table, query, List.of());
    loads
        .load(missing)
        .forEach(
            (id, row) -> {
              outcomes.put(id, Result.loaded(row, Result.GoodFor.NOBODY_ELSE).outcome());
              byte[] token = answers.get(id).token();
              if (mayFill && token != null && row.isStored()) {
                transaction.afterCommit(() -> table.writes().fill(id, row, token));
              }
            });
    if (!unguarded.isEmpty()) {
      loads
          .inTurn(
              unguarded,
              questions.areAllUnlikely(unguarded),
              Deadline.after(table.settings().maxWait))
          .forEach((id, result) -> outcomes.put(id, result.outcome()));
    }
    return outcomes;
  }

  /** Its leases keep nobody waiting, so it can confirm first and then load once. */
  private static Map<String, Answer> askAndConfirm(Questions questions, Collection<String> ids) {
    long begun = System.nanoTime();
    Map<String, Answer> answers = questions.askFirst(ids, id -> begun);
    if (questions.screening.isHolding()) {
      answers.putAll(questions.screening.askHeld());
    }
    Map<String, String> doubted = new LinkedHashMap<>();
    answers.forEach(
        (id, answer) -> {
          if (answer.needsBarrier()) {
            doubted.put(id, answer.barrier());
          }
        });
    if (!doubted.isEmpty()) {
      answers.putAll(questions.confirm(doubted));
    }
    return answers;
  }
}
