package dev.craftbus.internal.cache;

import static java.util.stream.Collectors.groupingBy;

import dev.craftbus.SyncedCache;
import dev.craftbus.internal.base.Log;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;

/** A database may spell a key otherwise than its caller does: in another case, or a UUID without its dashes. */
final class Keys {
    private static final Pattern IGNORED = Pattern.compile("[\\p{M}\\p{Pd}\\p{IsWhite_Space}]+");

    private Keys() {}

    /** The same for all spellings that a database might take for one. */
    static String loose(String key) {
        String bare =
                IGNORED.matcher(Normalizer.normalize(key, Normalizer.Form.NFKD)).replaceAll("");
        int zeros = 0;
        while (bare.startsWith("0", zeros)) zeros++;
        return bare.substring(zeros).toUpperCase(Locale.ROOT).toLowerCase(Locale.ROOT);
    }

    /** The keys' values, in their order. A row under another spelling is never taken for no row. */
    static <V> List<V> load(
            SyncedCache.Loader<List<String>, ? extends Map<String, ? extends V>> loader, List<String> keys)
            throws Exception {
        Map<String, ? extends V> rows = loader.load(new ArrayList<>(keys));
        Objects.requireNonNull(rows, "loadMany must return a Map by key, not null");
        List<V> values = new ArrayList<>(keys.stream().<V>map(rows::get).toList());
        if (keys.stream().allMatch(rows::containsKey)) return values;
        var asked = keys.stream().collect(groupingBy(Keys::loose));
        var given = rows.keySet().stream()
                .filter(key -> key != null && rows.get(key) != null)
                .collect(groupingBy(Keys::loose));
        for (int i = 0; i < keys.size(); i++) {
            String key = keys.get(i);
            List<String> spellings = values.get(i) != null || rows.containsKey(key) ? null : given.get(loose(key));
            if (spellings == null) continue;
            // The row may be the other key's alone, and only the database knows.
            if (asked.get(loose(key)).size() > 1)
                values.set(i, Keys.<V>load(loader, List.of(key)).get(0));
            else if (spellings.size() == 1 && asked.keySet().containsAll(given.keySet()))
                values.set(i, rows.get(spellings.get(0)));
            else
                throw new IllegalStateException(Log.printable("loadMany was asked for \"" + Log.clip(key, 100)
                        + "\", and returned \"" + Log.clip(spellings.get(0), 100)
                        + "\" among other rows. Return each row under the key that was asked for"));
        }
        return values;
    }
}
