package redisguard;

import java.io.IOException;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

class InMemoryScenariosTest extends Scenarios {
  @TestFactory
  Stream<DynamicTest> scenarios() throws IOException {
    return inOneProcess();
  }
}
