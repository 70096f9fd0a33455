package dev.craftbus.internal.settings;

import dev.craftbus.internal.base.PlainFile;
import java.io.IOException;
import java.io.StringReader;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads craftbus.properties as an admin would type or save it. No error repeats a value, which may be the token. */
final class SettingsFile {
    static final List<String> KEYS = List.of("url", "token", "server-id", "fingerprint", "ca-file");

    private static final int MAX_KIB = 64;
    /** What a program writes. A line with any other backslash was typed, as a Windows path is. */
    private static final Pattern ESCAPE = Pattern.compile("\\\\([\\\\:=#! ]|u\\p{XDigit}{4})");
    /** A line that is blank, a comment or a setting, and so does not continue the line before it. */
    private static final Pattern OWN_LINE = Pattern.compile("$|[#!]|(" + String.join("|", KEYS) + ")[=:\\s]");

    private static final Pattern QUOTED = Pattern.compile("(?s)[\"'“‘](.*?)[\"'”’](\\h+#.*)?");
    private static final Pattern COMMENT = Pattern.compile("(?s)\\h#.*");
    private static final Pattern OTHER_COMMENT = Pattern.compile("\\h(;|//)");

    /** A value, and the number of the line on which it starts. */
    record Setting(String value, int line) {}

    private SettingsFile() {}

    /** The settings that have a value. */
    static Map<String, Setting> read(Path file) throws IOException {
        String text = decode(PlainFile.read(file, MAX_KIB)).replace("\uFEFF", "");
        List<String> lines = text.lines().map(SettingsFile::trim).toList();
        var settings = new HashMap<String, Setting>();
        for (int at = 0; at < lines.size(); at++) {
            int number = at + 1;
            var line = new StringBuilder();
            for (; isContinued(lines, at); at++) line.append(lines.get(at)).setLength(line.length() - 1);
            Properties parsed = parse(line + lines.get(at));
            String place = file + ", line " + number;
            for (String key : parsed.stringPropertyNames()) {
                if (!KEYS.contains(key)) throw unknown(place, key, parsed.getProperty(key));
                String value = unquote(place, trim(parsed.getProperty(key)));
                Setting earlier = settings.get(key);
                if (earlier != null && !earlier.value.equals(value))
                    throw new IllegalStateException(
                            place + ": " + key + " is also set on line " + earlier.line + ". Keep one of the two");
                if (!value.isEmpty()) settings.put(key, new Setting(value, number));
            }
        }
        return settings;
    }

    private static boolean isContinued(List<String> lines, int at) {
        String line = lines.get(at);
        return line.endsWith("\\")
                && !line.startsWith("#")
                && !line.startsWith("!")
                && at + 1 < lines.size()
                && !OWN_LINE.matcher(lines.get(at + 1)).lookingAt();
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
        parsed.load(new StringReader(typed ? line.replace("\\", "\\\\") : line));
        return parsed;
    }

    private static String unquote(String place, String value) {
        Matcher quoted = QUOTED.matcher(value);
        if (quoted.matches()) return trim(quoted.group(1));
        String bare = COMMENT.matcher(value).replaceFirst("");
        if (!OTHER_COMMENT.matcher(bare).find()) return trim(bare);
        throw new IllegalStateException(place + ": a comment starts with #. If this is part of the value, quote it");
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
