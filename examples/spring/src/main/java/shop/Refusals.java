package shop;

import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.RestControllerAdvice;
import redisguard.LockException;
import redisguard.RefusedException;
import redisguard.UnavailableException;

/** None of these says whether the row exists, so none may become a 404. */
@RestControllerAdvice
class Refusals {
  @ExceptionHandler
  ResponseEntity<Void> refused(RefusedException refusal) {
    return tryAgainIn(refusal.retryAfter().toSeconds() + 1);
  }

  /** A payment needs its lock, and so needs Redis. Nothing else fails in an outage. */
  @ExceptionHandler({LockException.class, UnavailableException.class})
  ResponseEntity<Void> noLock() {
    return tryAgainIn(1);
  }

  private static ResponseEntity<Void> tryAgainIn(long seconds) {
    return ResponseEntity.status(HttpStatus.SERVICE_UNAVAILABLE)
        .header(HttpHeaders.RETRY_AFTER, Long.toString(seconds))
        .build();
  }
}
