package dev.craftbus.plugin;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.LocalTime;
import java.util.List;

/** The jar as a server of its own, in the current folder. It listens on SERVER_PORT, which a game panel sets. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        String port = System.getenv().getOrDefault("SERVER_PORT", "").strip();
        if (!port.matches("\\d{0,5}")) {
            System.err.println("SERVER_PORT must be a port number, such as 25580");
            System.exit(2);
        }
        Log log = (level, line) -> System.out.printf("[%tT %s] %s%n", LocalTime.now(), level, line);
        var supervisor = new Supervisor(Path.of(""), log);
        Runtime.getRuntime().addShutdownHook(new Thread(supervisor::stop));
        supervisor.start(List.of("--listen", "0.0.0.0:" + (port.isEmpty() ? "25580" : port)));

        var console = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = console.readLine()) != null; ) {
            // A panel stops a server with "stop", and a proxy with "end".
            if (line.matches("(?i)\\s*(craftbus\\s+)?(stop|end)\\s*")) System.exit(0);
            supervisor.command(line);
        }
        // A service has no console, and runs until it gets a signal.
        Thread.currentThread().join();
    }
}
