package redisguard;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;

/** Stands between a client and a test's server, and can hold back or change a sync's reply. */
final class Relay implements AutoCloseable {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

  private final ServerSocket listener = new ServerSocket(0, 50, LOOPBACK);
  private volatile UnaryOperator<String> onSyncReply = reply -> reply;
  private final CompletableFuture<Void> resumed = new CompletableFuture<>();

  Relay(Server server) throws IOException {
    Threads.inThread(
        () -> {
          while (true) {
            Socket client = listener.accept();
            Socket redis = new Socket(LOOPBACK, server.port);
            Threads.inThread(() -> pump(client, redis));
            Threads.inThread(() -> pump(redis, client));
          }
        });
  }

  String url() {
    return "redis://127.0.0.1:" + listener.getLocalPort();
  }

  /** The future ends once the server has run a sync, whose reply then waits for resume. */
  CompletableFuture<Void> holdSyncReply() {
    CompletableFuture<Void> held = new CompletableFuture<>();
    onSyncReply =
        reply -> {
          held.complete(null);
          resumed.join();
          return reply;
        };
    return held;
  }

  void resume() {
    resumed.complete(null);
  }

  void changeSyncReplies(String text, String replacement) {
    onSyncReply = reply -> reply.replace(text, replacement);
  }

  /** A reply with no chunk is small enough to come in one piece. */
  private Void pump(Socket from, Socket to) throws IOException {
    try (from;
        to) {
      to.setTcpNoDelay(true);
      byte[] buffer = new byte[65_536];
      for (int length; (length = from.getInputStream().read(buffer)) > 0; ) {
        String text = new String(buffer, 0, length, ISO_8859_1);
        text = text.contains("gating_ms") ? onSyncReply.apply(text) : text;
        to.getOutputStream().write(text.getBytes(ISO_8859_1));
      }
    }
    return null;
  }

  @Override
  public void close() throws IOException {
    resume();
    listener.close();
  }
}
