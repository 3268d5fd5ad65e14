package redisguard.loading;

import static java.util.concurrent.CompletableFuture.completedFuture;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import redisguard.Outcome;
import redisguard.Status;
import redisguard.UnavailableException;
import redisguard.commands.Answer;
import redisguard.commands.ReadCommands;
import redisguard.connection.Connections;
import redisguard.connection.Deadline;
import redisguard.loading.LocalCache.Ticket;
import redisguard.localfilter.LocalFilter;

/** Asks Redis for one call's ids, and sets aside the answers that this process must not serve. */
final class Questions {
  /** Load the row, and keep it nowhere. Told from an outage by identity. */
  static final Answer BYPASS = new Answer(null, null, null, 0, false, 0);

  final Screening screening;
  private final Table table;
  private final Client client;
  private final ReadCommands reads;
  private final Query query;

  /** The ids whose ABSENT was not confirmed, and which are read past the filter. */
  private final Set<String> admitted = new HashSet<>();

  Questions(Table table, ReadCommands reads, Query query) {
    this.table = table;
    this.client = table.client();
    this.reads = reads;
    this.query = query;
    screening = new Screening(table, query, this::ask);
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

  /** Returns the ids whose ABSENT does not stand. The caller must ask for them again. */
  List<String> confirm(Map<String, Long> begun) {
    List<String> refuted = client.confirming().confirm(table, screening, begun);
    admitted.addAll(refuted);
    return refuted;
  }

  /** Waits on the server. Empty if the caller should ask again. Such a reply is not tracked. */
  Optional<Answer> await(String id, Deadline deadline) {
    Answer answer =
        reads.awaitFill(id, query.options(), admitted.contains(id), deadline).orElse(null);
    if (answer == null) {
      return Optional.empty();
    }
    if (answer.status() == Status.BUSY) {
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
    if (answer == BYPASS || query.options().fresh()) {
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
        && unguarded.keySet().stream()
            .allMatch(id -> !admitted.contains(id) && filter.lastLacked(id));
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
        questions.add(
            new Question(
                id,
                ticket,
                isPending
                    ? completedFuture(BYPASS)
                    : reads.read(id, query.options(), admitted.contains(id))));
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
      if (client.confirming().doubts(answer) || table.needsOwnAnswer(answer.status())) {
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
