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
import java.util.function.LongFunction;
import java.util.function.LongSupplier;
import java.util.stream.LongStream;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** One kind of call of an application's cached method. */
record Workload(
    ConfigurableApplicationContext application,
    LongSupplier ids,
    LongFunction<Orders.Order> read,
    int loadsPerRead) {
  static final int THREADS = 16;

  /** Enough that threads seldom ask for the same key, which the starter would send only once. */
  static final int KEYS = 10_000;

  private static final AtomicLong UNUSED_KEYS = new AtomicLong(KEYS);

  static Workload hits(ConfigurableApplicationContext application) {
    Orders orders = application.getBean(Orders.class);
    LongStream.range(0, KEYS).forEach(orders::find);
    return new Workload(
        application, () -> ThreadLocalRandom.current().nextInt(KEYS), orders::find, 0);
  }

  /** Each read has a new key, and stores its value. */
  static Workload misses(ConfigurableApplicationContext application) {
    Orders orders = application.getBean(Orders.class);
    return new Workload(application, UNUSED_KEYS::getAndIncrement, orders::find, 1);
  }

  /** Each read in a read-only transaction of its own. */
  Workload readOnly() {
    var template = new TransactionTemplate(application.getBean(PlatformTransactionManager.class));
    template.setReadOnly(true);
    return new Workload(
        application, ids, id -> template.execute(status -> read.apply(id)), loadsPerRead);
  }

  /** Reads a second, by all threads together. */
  double rate(Duration time) throws InterruptedException, ExecutionException {
    ExecutorService threads = Executors.newFixedThreadPool(THREADS);
    try {
      Orders orders = application.getBean(Orders.class);
      final long loads = orders.loads();
      long began = System.nanoTime();
      Callable<Long> reader = () -> readUntil(began + time.toNanos());
      long reads = 0;
      for (Future<Long> count : threads.invokeAll(Collections.nCopies(THREADS, reader))) {
        reads += count.get();
      }
      if (orders.loads() - loads != reads * loadsPerRead) {
        throw new IllegalStateException("hits and misses were mixed");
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
      long id = ids.getAsLong();
      Orders.Order order = read.apply(id);
      if (order.id() != id || order.lines().size() != Orders.LINES) {
        throw new IllegalStateException("a read gave the wrong value");
      }
    }
    return reads;
  }
}
