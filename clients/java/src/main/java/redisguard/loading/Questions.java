package redisguard.loading;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static redisguard.commands.Answer.BYPASS;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.ToLongFunction;
import redisguard.Outcome;
import redisguard.Status;
import redisguard.UnavailableException;
import redisguard.commands.Answer;
import redisguard.commands.Barrier;
import redisguard.commands.ReadCommands;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.loading.LocalCache.Ticket;
import redisguard.localfilter.LocalFilter;

/** Asks Redis for one call's ids, and sets aside the answers that this process must not serve. */
final class Questions {
  final Screening screening;
  private final Table table;
  private final Client client;
  private final ReadCommands reads;
  private final Query query;

  /** What its barrier gave, for each id that has waited for one. */
  private final Map<String, String> proofs = new HashMap<>();

  Questions(Table table, ReadCommands reads, Query query) {
    this.table = table;
    this.client = table.client();
    this.reads = reads;
    this.query = query;
    screening = new Screening(table, query, this::ask);
  }

  /** As {@link Screening#ask}. A read that allows no staleness begins with its barrier. */
  Map<String, Answer> askFirst(Collection<String> ids, ToLongFunction<String> begun) {
    Duration maxStaleness = query.options().maxStaleness();
    if (maxStaleness == null || !maxStaleness.isZero()) {
      return screening.ask(ids, begun);
    }
    Map<String, Answer> answers = new LinkedHashMap<>();
    ids.forEach(id -> answers.put(id, Answer.unconfirmed(table.keys().prefix())));
    return answers;
  }

  /** An undecodable value is removed once. If another has taken its place, it is bypassed. */
  Map<String, Answer> ask(Collection<String> ids) {
    Map<String, Answer> answers = askOnce(ids);
    List<String> undecodable = new ArrayList<>();
    answers.forEach(
        (id, answer) -> {
          if (query.rejects(answer)) {
            table.writes().discard(id);
            undecodable.add(id);
          }
        });
    if (!undecodable.isEmpty()) {
      askOnce(undecodable)
          .forEach(
              (id, again) -> answers.put(id, query.rejects(again) ? bypass(id, again) : again));
    }
    return answers;
  }

  /**
   * Waits for the barriers, and asks again with their proofs or with none.
   *
   * @param barriers by id, the key to await
   */
  Map<String, Answer> confirm(Map<String, String> barriers) {
    Map<String, String> passed = client.barriers().pass(barriers.values());
    barriers.forEach(
        (id, key) -> {
          proofs.put(id, passed.getOrDefault(key, Barrier.NO_PROOF));
          if (!passed.containsKey(key)) {
            table.tally().unconfirmed.increment();
          }
        });
    return screening.askAgain(barriers.keySet(), proofs);
  }

  /** Waits on the server. Empty if the caller should ask again. Such a reply is not tracked. */
  Optional<Answer> await(String id, Deadline deadline) {
    Answer answer = reads.awaitFill(askFor(id), deadline).orElse(null);
    if (answer == null) {
      return Optional.empty();
    }
    if (answer.status() == Status.BUSY && !answer.needsBarrier()) {
      Connections.pause(deadline);
      return Optional.empty();
    }
    if (client.pending().doubts(table.keys(), id, answer) || query.rejects(answer)) {
      reads.release(id, answer);
      return Optional.empty();
    }
    return Optional.of(answer);
  }

  /** Null unless Redis is down and the local cache can stand in. */
  Outcome<byte[]> keptForOutage(String id, Answer answer) {
    if (answer == BYPASS || query.options().fresh() || query.options().maxStaleness() != null) {
      return null;
    }
    Outcome<byte[]> kept = table.keptForOutage(id);
    return kept == null || query.rejects(kept.value().orElse(null)) ? null : kept;
  }

  /** Whether Redis is down, and the last copy of the filter lacked every one of these ids. */
  boolean areAllUnlikely(Map<String, Answer> unguarded) {
    LocalFilter filter = table.localFilter();
    return filter != null
        && unguarded.values().stream().noneMatch(answer -> answer == BYPASS)
        && unguarded.keySet().stream().allMatch(filter::lastLacked);
  }

  private ReadCommands.Ask askFor(String id) {
    return new ReadCommands.Ask(id, query.options(), proofs.get(id));
  }

  /** Sends every read before it waits for any reply. */
  private Map<String, Answer> askOnce(Collection<String> ids) {
    List<Question> questions = new ArrayList<>(ids.size());
    Map<String, Answer> answers = new LinkedHashMap<>();
    try {
      for (String id : ids) {
        String key = table.keys().key(id);
        Ticket ticket = client.local().begin(key);
        boolean isPending = client.pending().covers(table.keys().prefix(), key);
        var reply = isPending ? completedFuture(BYPASS) : reads.read(askFor(id));
        questions.add(new Question(id, ticket, reply));
      }
      questions.forEach(question -> answers.put(question.id, receive(question)));
      return answers;
    } catch (RuntimeException e) {
      questions.forEach(this::releaseOnArrival);
      throw e;
    } finally {
      questions.forEach(question -> question.ticket.close());
    }
  }

  private Answer receive(Question question) {
    try {
      Answer answer = client.connections().await(question.reply);
      if (answer == BYPASS || client.pending().doubts(table.keys(), question.id, answer)) {
        return bypass(question.id, answer);
      }
      if (answer.needsBarrier() || table.needsOwnAnswer(answer.status())) {
        client.local().invalidate(table.keys().key(question.id));
      } else if (answer != Answer.UNGUARDED_MISS) {
        question.ticket.keep(answer);
      }
      return answer;
    } catch (UnavailableException e) {
      releaseOnArrival(question);
      return Answer.UNGUARDED_MISS;
    }
  }

  private Answer bypass(String id, Answer answer) {
    reads.release(id, answer);
    return BYPASS;
  }

  private void releaseOnArrival(Question question) {
    question.reply.thenAccept(answer -> reads.release(question.id, answer));
  }

  private record Question(String id, Ticket ticket, CompletableFuture<Answer> reply) {}
}
