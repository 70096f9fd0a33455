package dev.craftbus.plugin;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** The files that the jar carries. */
final class Resources {
    private Resources() {}

    static String text(String name) throws IOException {
        return new String(bytes(name), StandardCharsets.UTF_8);
    }

    /** Writes the relay's script and its status page into {@code folder}, and returns the script. */
    static Path unpackRelay(Path folder) throws IOException {
        for (String name : text("relay-files.txt").lines().toList()) {
            Path file = folder.resolve(name);
            Files.createDirectories(file.getParent());
            Files.write(file, bytes(name));
        }
        return folder.resolve("relay/dist/cli/relay.cjs");
    }

    private static byte[] bytes(String name) throws IOException {
        try (InputStream input = Resources.class.getResourceAsStream(name)) {
            if (input == null) throw new IOException("The craftbus jar is damaged: it has no " + name);
            return input.readAllBytes();
        }
    }
}
