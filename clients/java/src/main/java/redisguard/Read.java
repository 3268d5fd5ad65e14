package redisguard;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import redisguard.Flights.Flight;
import redisguard.LocalCache.Ticket;

/**
 * One call of getMany. It leads the keys that nobody in this process is reading, then follows
 * the others. It never waits while it holds a lease, so overlapping batches cannot deadlock.
 */
final class Read {
  private final Guard guard;
  private final CacheCommands commands;
  private final KeySpace keys;
  private final ReadOptions options;
  private final Loads loads;
  private final long askedAt = System.nanoTime();
  private final Deadline deadline;

  Read(
      Guard guard,
      CacheCommands commands,
      CacheOptions cache,
      ReadOptions options,
      BatchLoader<Tagged<byte[]>> loader) {
    this.guard = guard;
    this.commands = commands;
    this.keys = cache.keys();
    this.options = options;
    this.loads = new Loads(guard, commands, cache, loader);
    this.deadline = Deadline.after(cache.maxWait);
  }

  Map<String, Outcome<byte[]>> run(Collection<String> ids) {
    Map<String, Outcome<byte[]>> outcomes = new HashMap<>();
    for (List<String> open = List.copyOf(ids); !open.isEmpty(); ) {
      // All ids are checked before any flight is joined: a flight must never be left unfinished.
      List<Flight> candidates =
          open.stream().map(id -> guard.flights.create(id, keys.key(id), options)).toList();
      List<Flight> led = new ArrayList<>();
      Map<String, Flight> followed = new HashMap<>();
      for (Flight candidate : candidates) {
        Flight flight = guard.flights.join(candidate);
        if (flight == candidate) {
          led.add(flight);
        } else {
          followed.put(candidate.id, flight);
        }
      }
      lead(led);
      led.forEach(flight -> outcomes.put(flight.id, flight.outcome()));
      // The leader may need a whole timeout to find that Redis is down.
      Deadline patience = deadline.plus(guard.timeout);
      followed.forEach(
          (id, flight) -> outcomes.put(id, flight.follow(options.caller(), askedAt, patience)));
      open = open.stream().filter(id -> outcomes.get(id) == null).toList();
    }
    return outcomes;
  }

  private void lead(List<Flight> flights) {
    try {
      Map<Flight, Answer> busy = settle(ask(flights));
      while (!busy.isEmpty() && !deadline.hasPassed()) {
        Flight first = busy.keySet().iterator().next();
        Answer answer = commands.awaitFill(first.id, options, deadline).orElse(null);
        if (answer != null && answer.status() == Status.BUSY) {
          Connections.pause(deadline);
        } else if (answer != null) {
          // Not kept locally: waiting connections are not tracked.
          settle(Map.of(first, answer));
          busy.remove(first);
        }
        busy = settle(ask(busy.keySet()));
      }
      busy.forEach((flight, answer) -> flight.finish(answer.outcome()));
    } catch (RuntimeException | Error e) {
      flights.forEach(flight -> flight.abandon(e));
      throw e;
    }
  }

  /** Sends every read before it waits for any reply. */
  private Map<Flight, Answer> ask(Collection<Flight> flights) {
    List<Question> questions =
        flights.stream()
            .map(
                flight ->
                    new Question(
                        flight, guard.local.begin(flight.key()), commands.read(flight.id, options)))
            .toList();
    Map<Flight, Answer> answers = new LinkedHashMap<>();
    try {
      questions.forEach(question -> answers.put(question.flight, receive(question)));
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
      Answer answer = guard.connections.await(question.reply);
      if (answer != Answer.UNGUARDED_MISS) {
        question.ticket.keep(answer);
      }
      return answer;
    } catch (UnavailableException e) {
      releaseOnArrival(question);
      return Answer.UNGUARDED_MISS;
    }
  }

  private void releaseOnArrival(Question question) {
    question.reply.thenAccept(answer -> commands.release(question.flight.id, answer));
  }

  /** Finishes every flight that it can, loading where it must. Returns those that must wait. */
  private Map<Flight, Answer> settle(Map<Flight, Answer> answers) {
    Map<Flight, Answer> busy = new LinkedHashMap<>();
    Map<Flight, Answer> leased = new LinkedHashMap<>();
    Map<Flight, Answer> refreshes = new LinkedHashMap<>();
    List<Flight> unguarded = new ArrayList<>();
    answers.forEach(
        (flight, answer) -> {
          if (answer.status() == Status.BUSY) {
            busy.put(flight, answer);
          } else if (!answer.isMiss()) {
            flight.finish(answer.outcome());
            if (answer.token() != null) {
              refreshes.put(flight, answer);
            }
          } else if (answer.token() != null) {
            leased.put(flight, answer);
          } else if (!serveInOutage(flight)) {
            unguarded.add(flight);
          }
        });
    loads.refreshInBackground(refreshes);
    loads.loadAndFill(leased);
    loads.loadUnguarded(unguarded, deadline);
    return busy;
  }

  private boolean serveInOutage(Flight flight) {
    Outcome<byte[]> kept = options.fresh() ? null : guard.local.getInOutage(flight.key());
    if (kept != null) {
      flight.finish(kept);
    }
    return kept != null;
  }

  private record Question(Flight flight, Ticket ticket, CompletableFuture<Answer> reply) {}
}
