package redisguard;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** A MySQL server that can be followed, with a database and a user named sale. */
final class MySql implements AutoCloseable {
  static final String PASSWORD = UUID.randomUUID().toString();

  final String address;
  private final Child server;
  private final JdbcClient jdbc;

  MySql(Path dir) throws IOException {
    int port = Server.freePort();
    address = "127.0.0.1:" + port;
    Path init =
        Files.writeString(
            dir.resolve("init.sql"),
            "CREATE DATABASE sale;\nCREATE USER sale IDENTIFIED BY '%s';\n".formatted(PASSWORD)
                + "GRANT ALL ON *.* TO sale;\nDROP USER root@localhost;\n");
    mysqld(dir, "--initialize-insecure", "--init-file=" + init).awaitSuccess();
    server =
        mysqld(
            dir,
            "--port=" + port,
            "--bind-address=127.0.0.1",
            "--socket=",
            "--skip-mysqlx",
            "--gtid-mode=ON",
            "--enforce-gtid-consistency",
            "--binlog-row-metadata=FULL");
    server.awaitOutput("ready for connections");
    String url = "jdbc:mysql://" + address + "/sale";
    jdbc = JdbcClient.create(new SingleConnectionDataSource(url, "sale", PASSWORD, true));
  }

  private static Child mysqld(Path dir, String... options) throws IOException {
    Stream<String> common =
        Stream.of(
            System.getenv("DATABASE_SERVER"),
            "--no-defaults",
            "--user=" + System.getProperty("user.name"),
            "--datadir=" + dir.resolve("mysql"));
    String[] command = Stream.concat(common, Stream.of(options)).toArray(String[]::new);
    return new Child(dir.resolve("mysql.log"), Map.of(), command);
  }

  void run(String sql) {
    jdbc.sql(sql).update();
  }

  /** The service's queries of the tables that begin so, until now. */
  long queries(String table) {
    return jdbc.sql(
            """
            SELECT coalesce(sum(count_star), 0)
            FROM performance_schema.events_statements_summary_by_digest WHERE digest_text LIKE ?""")
        .param("SELECT % FROM `" + table + "% WHERE %")
        .query(Long.class)
        .single();
  }

  @Override
  public void close() {
    server.close();
  }
}
