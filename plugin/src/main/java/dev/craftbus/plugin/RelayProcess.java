package dev.craftbus.plugin;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One run of the relay. It stops cleanly when its input ends, which also happens if this JVM is killed. */
final class RelayProcess {
    private static final Pattern LOG_LINE = Pattern.compile("(?s)\\S+Z (INFO|WARN|ERROR) +(.*)");
    private static final Pattern LISTENING =
            Pattern.compile("(?:craftbus relay ready|Reloaded the config): .*\\blink=\\[?([^\\s\\]]+)]?:(\\d+)");
    /** Above the relay's default time for players in its path to leave. */
    private static final int STOP_SECONDS = 20;

    private final Process process;
    private final Log log;
    private volatile InetSocketAddress link;

    RelayProcess(List<String> command, Path folder, Log log) throws IOException {
        this.log = log;
        process = new ProcessBuilder(command)
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .start();
    }

    /** Where the relay takes links, or null until it has said. */
    InetSocketAddress link() {
        return link;
    }

    /** Copies the relay's log into the proxy's until the relay ends, and returns its exit code. */
    int follow() throws InterruptedException {
        try (BufferedReader output = process.inputReader(StandardCharsets.UTF_8)) {
            for (String line; (line = output.readLine()) != null; ) show(line);
        } catch (IOException killed) {
            process.destroyForcibly();
        }
        return process.waitFor();
    }

    /** False if the relay has ended. */
    boolean type(String line) {
        try {
            process.getOutputStream().write((line.replaceAll("\\R", " ") + "\n").getBytes(StandardCharsets.UTF_8));
            process.getOutputStream().flush();
            return true;
        } catch (IOException ended) {
            return false;
        }
    }

    void stop() throws InterruptedException {
        try {
            process.getOutputStream().close();
        } catch (IOException ended) {
            // The relay has stopped already.
        }
        if (process.waitFor(STOP_SECONDS, TimeUnit.SECONDS)) return;
        log.at(
                Level.WARNING,
                "The relay did not stop in " + STOP_SECONDS + " s, and was killed. Its members get a gap");
        process.destroyForcibly();
    }

    private void show(String line) {
        Matcher parts = LOG_LINE.matcher(line);
        // Any other line is a stack, or the reason that the relay could not start.
        String level = parts.matches() ? parts.group(1) : "ERROR";
        String text = parts.matches() ? parts.group(2) : line;
        Matcher listening = LISTENING.matcher(text);
        if (listening.matches()) {
            String host = listening.group(1).replaceFirst("^(0\\.0\\.0\\.0|::)$", "127.0.0.1");
            link = new InetSocketAddress(host, Integer.parseInt(listening.group(2)));
        }
        log.at(level.equals("INFO") ? Level.INFO : level.equals("WARN") ? Level.WARNING : Level.SEVERE, text);
    }
}
