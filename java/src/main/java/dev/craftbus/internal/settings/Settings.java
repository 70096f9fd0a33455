package dev.craftbus.internal.settings;

import dev.craftbus.RelayLink;
import dev.craftbus.internal.base.PlainFile;
import dev.craftbus.internal.settings.SettingsFile.Setting;
import dev.craftbus.internal.socket.Urls;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** A server's link and id, from its craftbus.properties and the environment. Each error says where to mend it. */
public final class Settings {
    public static final Path FILE = Path.of("craftbus.properties");

    private final Path file;
    private final Map<String, String> environment;
    /** Null if there is no such file. */
    private final Map<String, Setting> written;

    public Settings(Path path, Map<String, String> environment) {
        this.environment = environment;
        file = path.toAbsolutePath();
        try {
            // A link that leads nowhere is a file that is wrong.
            written = Files.notExists(file, LinkOption.NOFOLLOW_LINKS) ? null : SettingsFile.read(file);
        } catch (IOException error) {
            throw new IllegalStateException("Cannot read " + file + ": " + PlainFile.why(error), error);
        }
    }

    /** Nobody has begun to set this server up: it has no file, and none of the variables. */
    public boolean areAbsent() {
        return written == null
                && SettingsFile.KEYS.stream().allMatch(key -> override(key).isEmpty());
    }

    public RelayLink link() {
        require("url", Urls::parseAll);
        RelayLink plain = require("token", token -> RelayLink.to(value("url"), token));
        return optional("fingerprint", plain::withFingerprint)
                .or(() -> optional("ca-file", name -> plain.trusting(file.resolveSibling(name))))
                .orElse(plain);
    }

    public String serverId() {
        return require("server-id", id -> id);
    }

    private <T> T require(String key, Function<String, T> parser) {
        return optional(key, parser).orElseThrow(() -> {
            String problem = written != null
                    ? file + " has no " + key + ". Add it"
                    : file + " does not exist. Make it with craftbus pair, or by hand with url, token and server-id";
            return new IllegalStateException(problem + ", or set " + variableFor(key));
        });
    }

    private <T> Optional<T> optional(String key, Function<String, T> parser) {
        String value = value(key);
        try {
            return value.isEmpty() ? Optional.empty() : Optional.of(parser.apply(value));
        } catch (IllegalArgumentException | UncheckedIOException wrong) {
            String source = override(key).isEmpty()
                    ? file + ", line " + written.get(key).line() + ": " + key
                    : variableFor(key) + ", which overrides " + key + " in " + file + ",";
            throw new IllegalStateException(source + " is wrong. " + wrong.getMessage(), wrong);
        }
    }

    private String value(String key) {
        boolean isFromFile = override(key).isEmpty() && written != null && written.containsKey(key);
        return isFromFile ? written.get(key).value() : override(key);
    }

    /** A panel sets every variable that it knows, also those that were left blank. */
    private String override(String key) {
        return environment.getOrDefault(variableFor(key), "").strip();
    }

    private static String variableFor(String key) {
        return "CRAFTBUS_" + key.toUpperCase(Locale.ROOT).replace('-', '_');
    }
}
