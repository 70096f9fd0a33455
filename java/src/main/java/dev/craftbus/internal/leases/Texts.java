package dev.craftbus.internal.leases;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Locale;
import java.util.regex.Pattern;

/** Checks the keys, ids and payloads that users give. */
final class Texts {
    private static final int MAX_KEY_BYTES = 255;
    private static final Pattern CAPITAL = Pattern.compile("[A-Z]");
    private static final Pattern BARE_UUID =
            Pattern.compile("\\A(\\p{XDigit}{8})(\\p{XDigit}{4})(\\p{XDigit}{4})(\\p{XDigit}{4})(\\p{XDigit}{12})\\z");

    private Texts() {}

    /** Half of a surrogate pair is not text, as a database would store something else for it. */
    static String require(String what, String text, int minBytes, int maxBytes) {
        int bytes = text != null && UTF_8.newEncoder().canEncode(text) ? text.getBytes(UTF_8).length : -1;
        if (bytes >= minBytes && bytes <= maxBytes) return text;
        throw new IllegalArgumentException(what + " must be text of " + minBytes + " to " + maxBytes + " bytes");
    }

    /** Two spellings that reach one row of the user's table must be one lease, so case and a UUID's dashes are ignored. */
    static String rowKeyOf(String key) {
        String lower = CAPITAL.matcher(require("A lease's key", key, 1, MAX_KEY_BYTES))
                .replaceAll(letter -> letter.group().toLowerCase(Locale.ROOT));
        return BARE_UUID.matcher(lower).replaceFirst("$1-$2-$3-$4-$5");
    }
}
