package dev.craftbus.internal.settings;

import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads craftbus.properties as an admin would type or save it. No error repeats a value, which may be the token. */
final class SettingsFile {
    private static final List<String> KEYS = List.of("url", "token", "server-id", "fingerprint", "ca-file");
    private static final int MAX_BYTES = 64 << 10;
    /** What a program writes. A line with any other backslash was typed, as a Windows path is. */
    private static final Pattern ESCAPE = Pattern.compile("\\\\([\\\\:=#! ]|u\\p{XDigit}{4})");

    private static final Pattern QUOTED = Pattern.compile("[\"'“‘](.*?)[\"'”’](\\h+#.*)?");

    private SettingsFile() {}

    /** Empty if there is no such file. */
    static Map<String, String> read(Path file) {
        var values = new HashMap<String, String>();
        try (InputStream input = Files.newInputStream(file)) {
            byte[] bytes = input.readNBytes(MAX_BYTES + 1);
            if (bytes.length > MAX_BYTES) throw new IllegalStateException(file + " is over 64 KiB");
            List<String> lines = decode(bytes).replace("\uFEFF", "").lines().toList();
            for (int at = 0; at < lines.size(); at++) {
                Properties line = parse(lines.get(at));
                for (String key : line.stringPropertyNames()) {
                    String value = line.getProperty(key);
                    if (!KEYS.contains(key)) throw unknown(file + ", line " + (at + 1), key, value);
                    values.put(key, unquote(value));
                }
            }
        } catch (NoSuchFileException absent) {
            // The environment may have all the settings.
        } catch (IOException error) {
            throw new IllegalStateException("Cannot read " + file + ": " + error, error);
        }
        return values;
    }

    /** Windows PowerShell writes UTF-16, and older editors Latin-1. */
    private static String decode(byte[] bytes) {
        if (bytes.length > 0 && (bytes[0] & 0xfe) == 0xfe) return new String(bytes, StandardCharsets.UTF_16);
        try {
            return StandardCharsets.UTF_8
                    .newDecoder()
                    .decode(ByteBuffer.wrap(bytes))
                    .toString();
        } catch (CharacterCodingException notUtf8) {
            return new String(bytes, StandardCharsets.ISO_8859_1);
        }
    }

    private static Properties parse(String line) throws IOException {
        boolean typed = ESCAPE.matcher(line).replaceAll("").contains("\\");
        var parsed = new Properties();
        parsed.load(new StringReader(trim(typed ? line.replace("\\", "\\\\") : line)));
        return parsed;
    }

    private static String unquote(String value) {
        Matcher quoted = QUOTED.matcher(trim(value));
        return trim(quoted.matches() ? quoted.group(1) : value.replaceFirst("\\h+#.*", ""));
    }

    /** Text from a web page may have no-break spaces, which {@code strip} keeps. */
    private static String trim(String text) {
        return text.replace('\u00a0', ' ').strip();
    }

    /** A token on a line of its own parses as a key, so only what looks like a setting's name is repeated. */
    private static IllegalStateException unknown(String place, String key, String value) {
        boolean isName = key.matches("[A-Za-z._-]{1,20}") && value.matches("[^=].*");
        return new IllegalStateException(place + ": " + (isName ? key : "this") + " is not a setting. The settings are "
                + String.join(", ", KEYS) + ", each on a line such as server-id=hub");
    }
}
