package redisguard.benchmark;

import java.time.Duration;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** One kind of read through an application's {@link Cache}. */
record Workload(ConfigurableApplicationContext application, Supplier<String> read) {
  static final int THREADS = 16;
  static final String VALUE = "v".repeat(100);

  /** Enough that threads seldom ask for the same key, which the starter would send only once. */
  static final int KEYS = 10_000;

  private static final AtomicLong UNUSED_KEYS = new AtomicLong(KEYS);

  /** The loader fails, so a miss cannot pass for a hit. */
  static Workload hits(ConfigurableApplicationContext application) {
    Cache cache = cacheOf(application);
    Long[] keys = LongStream.range(0, KEYS).boxed().toArray(Long[]::new);
    Stream.of(keys).forEach(key -> cache.get(key, () -> VALUE));
    Callable<String> never =
        () -> {
          throw new IllegalStateException("a hit was expected");
        };
    return new Workload(
        application, () -> cache.get(keys[ThreadLocalRandom.current().nextInt(KEYS)], never));
  }

  /** Each read has a new key, and stores its value. */
  static Workload misses(ConfigurableApplicationContext application) {
    Cache cache = cacheOf(application);
    return new Workload(application, () -> cache.get(UNUSED_KEYS.getAndIncrement(), () -> VALUE));
  }

  private static Cache cacheOf(ConfigurableApplicationContext application) {
    return application.getBean(CacheManager.class).getCache("rows");
  }

  /** Each read in a transaction of its own. */
  Workload inTransaction(boolean isReadOnly) {
    var template = new TransactionTemplate(application.getBean(PlatformTransactionManager.class));
    template.setReadOnly(isReadOnly);
    return new Workload(application, () -> template.execute(status -> read.get()));
  }

  /** Reads a second, by all threads together. */
  double rate(Duration time) throws InterruptedException, ExecutionException {
    ExecutorService threads = Executors.newFixedThreadPool(THREADS);
    try {
      long began = System.nanoTime();
      Callable<Long> reader = () -> readUntil(began + time.toNanos());
      long reads = 0;
      for (Future<Long> count : threads.invokeAll(Collections.nCopies(THREADS, reader))) {
        reads += count.get();
      }
      return reads * 1e9 / (System.nanoTime() - began);
    } finally {
      threads.shutdown();
    }
  }

  /** The clock is read seldom, since it would be a real part of a local hit's cost. */
  private long readUntil(long end) {
    long reads = 0;
    for (; reads % 8 != 0 || System.nanoTime() - end < 0; reads++) {
      if (!VALUE.equals(read.get())) {
        throw new IllegalStateException("a read gave the wrong value");
      }
    }
    return reads;
  }
}
