package dev.craftbus.plugin;

import java.io.IOException;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;

/** How the plugin starts the relay. The relay's own settings are in craftbus.toml, which the plugin never reads. */
record Settings(Path file, String node, String nodeMirror, int heapMb, boolean sharePort) {
    private static final String NAME = "plugin.properties";
    private static final List<String> KEYS = List.of("node", "node-mirror", "heap-mb", "share-port");
    private static final int MAX_BYTES = 64 << 10;

    /** Writes the file first if there is none. */
    static Settings read(Path folder) throws CannotStart {
        Path file = folder.resolve(NAME);
        var values = new Properties();
        try {
            Files.createDirectories(folder);
            if (Files.notExists(file)) Files.writeString(file, Resources.text(NAME));
            if (Files.size(file) > MAX_BYTES) throw new CannotStart(file + " is over 64 KiB. Delete it");
            String text = new String(Files.readAllBytes(file), StandardCharsets.UTF_8);
            if (text.contains("\0")) throw new CannotStart(file + " is not UTF-8. Save it as UTF-8");
            // A backslash is part of a Windows path here, and never an escape.
            values.load(new StringReader(text.replace("\uFEFF", "").replace("\\", "\\\\")));
        } catch (IOException error) {
            throw new CannotStart("Cannot use " + file + " (" + error + "). Let this server write to that folder");
        }
        for (String key : values.stringPropertyNames()) {
            if (!KEYS.contains(key))
                throw new CannotStart(
                        file + " has the unknown key " + key + ". The keys are " + String.join(", ", KEYS));
        }
        String mirror = valueOf(values, "node-mirror", "https://nodejs.org/dist");
        String heap = valueOf(values, "heap-mb", "192");
        String share = valueOf(values, "share-port", "true");
        if (!mirror.matches("https?://[^\\s@]+"))
            throw new CannotStart("node-mirror in " + file + " must be an http:// or https:// URL, with no password");
        if (!heap.matches("\\d{2,5}") || Integer.parseInt(heap) < 64)
            throw new CannotStart("heap-mb in " + file + " must be a whole number of 64 or more");
        if (!share.matches("(?i)true|false")) throw new CannotStart("share-port in " + file + " must be true or false");
        return new Settings(
                file, valueOf(values, "node", ""), mirror, Integer.parseInt(heap), Boolean.parseBoolean(share));
    }

    private static String valueOf(Properties values, String key, String otherwise) {
        String value = values.getProperty(key, "").strip().replaceFirst("^\"(.*)\"$", "$1");
        return value.isEmpty() ? otherwise : value;
    }
}
