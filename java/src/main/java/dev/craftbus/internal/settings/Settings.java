package dev.craftbus.internal.settings;

import dev.craftbus.RelayLink;
import dev.craftbus.internal.socket.Urls;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** A server's link and id, from its craftbus.properties and the environment. Each error says where to mend it. */
public final class Settings {
    public static final Path FILE = Path.of("craftbus.properties");

    public final RelayLink link;
    public final String serverId;
    private final Path file;
    private final Map<String, String> written;
    private final Map<String, String> environment;

    public Settings(Path path, Map<String, String> environment) {
        this.environment = environment;
        file = path.toAbsolutePath();
        written = SettingsFile.read(file);
        require("url", Urls::parseAll);
        String urls = require("url", text -> text);
        RelayLink plain = require("token", token -> RelayLink.to(urls, token));
        serverId = require("server-id", id -> id);
        link = optional("fingerprint", plain::withFingerprint)
                .or(() -> optional("ca-file", name -> plain.trusting(file.resolveSibling(name))))
                .orElse(plain);
    }

    private <T> T require(String key, Function<String, T> parser) {
        return optional(key, parser).orElseThrow(() -> {
            String problem = Files.exists(file)
                    ? file + " has no " + key + ". Add it"
                    : file + " does not exist. Make it with craftbus pair, or by hand with url, token and server-id";
            return new IllegalStateException(problem + ", or set " + variableFor(key));
        });
    }

    private <T> Optional<T> optional(String key, Function<String, T> parser) {
        // A panel sets every variable that it knows, also those that were left blank.
        String override = environment.getOrDefault(variableFor(key), "").strip();
        String value = override.isEmpty() ? written.getOrDefault(key, "") : override;
        String place = key + " in " + file;
        String source = override.isEmpty() ? place : variableFor(key) + ", which overrides " + place + ",";
        return value.isEmpty() ? Optional.empty() : Optional.of(parse(source, value, parser));
    }

    private static String variableFor(String key) {
        return "CRAFTBUS_" + key.toUpperCase(Locale.ROOT).replace('-', '_');
    }

    private static <T> T parse(String source, String value, Function<String, T> parser) {
        try {
            return parser.apply(value);
        } catch (IllegalArgumentException | UncheckedIOException wrong) {
            throw new IllegalStateException(source + " is wrong. " + wrong.getMessage(), wrong);
        }
    }
}
