package redisguard.commands;

import static java.util.concurrent.CompletableFuture.failedFuture;

import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import redisguard.connection.Connections;
import redisguard.connection.Errors;

/** A key and its filter cannot share a command across slots, nor while their slot moves. */
final class Slots {
  private Slots() {}

  static <T> CompletableFuture<T> togetherOrApart(
      Connections connections,
      KeySpace keys,
      String id,
      Supplier<CompletableFuture<T>> together,
      Supplier<CompletableFuture<T>> apart) {
    if (!connections.canShareCommand(keys.key(id), keys.filter(id))) {
      return apart.get();
    }
    return together
        .get()
        .exceptionallyCompose(
            error -> Errors.code(error).equals("TRYAGAIN") ? apart.get() : failedFuture(error));
  }
}
