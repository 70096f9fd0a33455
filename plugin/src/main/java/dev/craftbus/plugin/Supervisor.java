package dev.craftbus.plugin;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;

/** Keeps the relay running, on a thread of its own, so that the proxy never waits for it. */
final class Supervisor {
    /** The wait doubles with each start that fails, until one has run for {@code STEADY_SECONDS}. */
    private static final long MAX_WAIT_SECONDS = 300, STEADY_SECONDS = 60;

    private final Path folder;
    private final Log log;
    /** A permit ends the wait before the next start. */
    private final Semaphore wake = new Semaphore(0);

    private Thread thread;
    private volatile RelayProcess relay;
    private volatile boolean stopped;

    Supervisor(Path folder, Log log) {
        this.folder = folder.toAbsolutePath();
        this.log = log;
    }

    /** @param arguments for the relay's script, as src/cli/jar.ts describes them */
    void start(List<String> arguments) {
        thread = new Thread(() -> keepRunning(arguments), "craftbus relay");
        thread.setDaemon(true);
        thread.start();
    }

    /** Where the relay takes links, or null while it is down. */
    InetSocketAddress link() {
        RelayProcess running = relay;
        return running == null ? null : running.link();
    }

    /** Passes a console's command on. The answer comes in the log. */
    void command(String line) {
        RelayProcess running = relay;
        if (running != null && running.type(line.isBlank() ? "help" : line)) return;
        if (line.matches("(?i)\\s*(craftbus\\s+)?reload\\s*")) wake.release();
        else log.at(Level.WARNING, "The relay is not running yet, and the lines above say why. Nothing was done");
    }

    /** Returns once the relay has saved its state and ended. */
    void stop() {
        RelayProcess running;
        synchronized (this) {
            stopped = true;
            running = relay;
        }
        wake.release();
        if (running == null) return;
        try {
            running.stop();
            thread.join(1000);
        } catch (InterruptedException hurried) {
            Thread.currentThread().interrupt();
        }
    }

    private void keepRunning(List<String> arguments) {
        try {
            for (long wait = 1; !stopped; wait = Math.min(MAX_WAIT_SECONDS, wait * 2)) {
                long started = System.nanoTime();
                String outcome;
                try {
                    outcome = "The relay ended with the code " + runOnce(arguments);
                    if (System.nanoTime() - started > TimeUnit.SECONDS.toNanos(STEADY_SECONDS)) wait = 1;
                } catch (CannotStart | IOException | RuntimeException error) {
                    outcome = "The relay cannot start. " + (error instanceof CannotStart ? error.getMessage() : error);
                    wait = MAX_WAIT_SECONDS;
                }
                if (stopped) return;
                wake.drainPermits();
                log.at(
                        Level.SEVERE,
                        outcome + ". The next try is in " + wait + " s, or when you type \"craftbus reload\"");
                if (wake.tryAcquire(wait, TimeUnit.SECONDS)) wait = 1;
            }
        } catch (InterruptedException ending) {
            // Only a JVM that is ending interrupts this thread, and the relay stops with the JVM.
        }
    }

    private int runOnce(List<String> arguments) throws CannotStart, IOException, InterruptedException {
        Settings settings = Settings.read(folder);
        var command = new ArrayList<>(List.of(
                Node.find(settings, folder, log),
                "--max-old-space-size=" + settings.heapMb(),
                // By itself, Node sizes the heap's young part by the whole machine's memory.
                "--max-semi-space-size=8",
                Resources.unpackRelay(folder).toString()));
        command.addAll(arguments);
        synchronized (this) {
            if (stopped) return 0;
            relay = new RelayProcess(command, folder, log);
        }
        try {
            return relay.follow();
        } finally {
            relay = null;
        }
    }
}
