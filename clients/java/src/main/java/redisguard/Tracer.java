package redisguard;

import java.util.concurrent.Callable;
import java.util.function.Function;
import java.util.function.Supplier;

/** Is told of one cache's reads and loads, on their threads. It sees no key and no value. */
public interface Tracer {
  Tracer NONE =
      new Tracer() {
        @Override
        public <T> T read(Supplier<T> read, Function<T, String> outcome) {
          return read.get();
        }

        @Override
        public <T> T load(Callable<T> load) throws Exception {
          return load.call();
        }
      };

  /** Runs a read of one id or several. The function names its status, or "mixed". */
  <T> T read(Supplier<T> read, Function<T, String> outcome);

  /** Runs a call of the loader. */
  <T> T load(Callable<T> load) throws Exception;
}
