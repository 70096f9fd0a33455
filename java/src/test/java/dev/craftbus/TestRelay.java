package dev.craftbus;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The built {@code craftbus relay} on a loopback port of its own, with default limits and one token for any name. */
final class TestRelay implements AutoCloseable {
    static final String CHANNEL = "test:sync";
    static final String TOKEN = "a-token-for-the-java-tests";
    private static final Pattern LINK_PORT = Pattern.compile("craftbus relay ready.*link=[\\d.]+:(\\d+)");

    private final Path config = Files.createTempDirectory("craftbus").resolve("craftbus.toml");
    private final String moreConfig;
    private Process process;
    private int port;

    TestRelay() throws IOException {
        this("");
    }

    TestRelay(String moreConfig) throws IOException {
        this.moreConfig = moreConfig;
        start();
    }

    /** After {@link #stop} or {@link #kill}, on the same port. */
    void start() throws IOException {
        Files.writeString(config, """
                channels = ["%s"]
                link.listen = "127.0.0.1:%d"
                services.all = { token = "%s", names = ["*"] }
                """.formatted(CHANNEL, port, TOKEN) + moreConfig);
        Path main = Path.of("../dist/cli/main.js");
        if (!Files.exists(main))
            throw new IOException("These tests start the real relay. Run npm ci first, or pass -DskipTests");
        process = new ProcessBuilder("node", main.toString(), "relay", "--config", config.toString())
                .redirectErrorStream(true)
                .start();
        BufferedReader output = process.inputReader();
        var seen = new StringBuilder();
        for (String line; (line = output.readLine()) != null; seen.append(line).append('\n')) {
            Matcher ready = LINK_PORT.matcher(line);
            if (!ready.find()) continue;
            port = Integer.parseInt(ready.group(1));
            Daemons.named("relay-output")
                    .newThread(() -> output.lines().count())
                    .start();
            return;
        }
        throw new IOException("The relay did not start:\n" + seen);
    }

    void reloadWith(String channel) throws IOException {
        Files.writeString(
                config, Files.readString(config).replace("channels = [", "channels = [\"" + channel + "\", "));
        signal("HUP");
    }

    RelayLink link() {
        return RelayLink.to(url(), TOKEN);
    }

    int port() {
        return port;
    }

    String url() {
        return "ws://127.0.0.1:" + port;
    }

    /** {@code STOP} freezes it, and {@code CONT} lets it go on. */
    void signal(String name) throws IOException {
        new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid())
                .start()
                .onExit()
                .join();
    }

    /** A clean stop, which hands the stream on to the next start. */
    void stop() throws IOException {
        signal("TERM");
        process.onExit().join();
    }

    void kill() {
        // By its handle, which leaves the output open for its reader.
        process.toHandle().destroyForcibly();
        process.onExit().join();
    }

    @Override
    public void close() throws IOException {
        kill();
        try (var files = Files.list(config.getParent())) {
            for (Path file : files.toList()) Files.delete(file);
        }
        Files.delete(config.getParent());
    }
}
