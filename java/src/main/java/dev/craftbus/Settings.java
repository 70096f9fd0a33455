package dev.craftbus;

import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;

/** A server's link and id, from its craftbus.properties and the environment. Each error says where to mend it. */
final class Settings {
    static final Path FILE = Path.of("craftbus.properties");

    final RelayLink link;
    final String serverId;
    private final Path file;
    private final Map<String, String> written;
    private final Map<String, String> environment;

    Settings(Path path, Map<String, String> environment) {
        this.environment = environment;
        file = path.toAbsolutePath();
        written = SettingsFile.read(file);
        RelayLink plain = new RelayLink(require("url", RelayLink::parseUrls), require("token", RelayLink::parseToken));
        serverId = require("server-id", id -> id);
        String caFile = written.getOrDefault("ca-file", "");
        link = caFile.isEmpty()
                ? plain
                : parse("ca-file in " + file, caFile, name -> plain.trusting(file.resolveSibling(name)));
    }

    private <T> T require(String key, Function<String, T> parser) {
        String variable = "CRAFTBUS_" + key.toUpperCase(Locale.ROOT).replace('-', '_');
        // A panel sets every variable that it knows, also those that were left blank.
        String override = environment.getOrDefault(variable, "").strip();
        if (!override.isEmpty())
            return parse(variable + ", which overrides " + key + " in " + file + ",", override, parser);
        String value = written.getOrDefault(key, "");
        if (!value.isEmpty()) return parse(key + " in " + file, value, parser);
        String problem = Files.exists(file)
                ? file + " has no " + key + ". Add it"
                : file + " does not exist. Make it, with url, token and server-id";
        throw new IllegalStateException(problem + ", or set " + variable);
    }

    private static <T> T parse(String source, String value, Function<String, T> parser) {
        try {
            return parser.apply(value);
        } catch (IllegalArgumentException | UncheckedIOException wrong) {
            throw new IllegalStateException(source + " is wrong. " + wrong.getMessage(), wrong);
        }
    }
}
