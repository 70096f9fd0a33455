package dev.craftbus.internal.leases;

import java.util.List;
import java.util.NavigableMap;
import java.util.TreeMap;

/** What mail has done to one lease's value, and no save is known to have stored: letters applied, and letters posted. */
final class Ledger {
    private static final int MAX_POSTED = 10_000;

    /** What a save must store beside its snapshot: the numbers of the letters that were applied, and the letters that were posted. */
    record Changes(List<Long> done, List<Outgoing> posted) {}

    /** Both are by the version that each entry made. */
    private final NavigableMap<Long, Long> done = new TreeMap<>();

    private final NavigableMap<Long, Outgoing> posted = new TreeMap<>();
    private final Quota quota = new Quota(MAX_POSTED);
    private long version;

    /** How many entries there have ever been. A snapshot notes it, and its save stores just those entries. */
    synchronized long version() {
        return version;
    }

    synchronized void applied(long seq) {
        done.put(++version, seq);
    }

    synchronized void posted(Outgoing letter) {
        if (quota.isFull()) throw quota.refusal("for this lease's next save");
        quota.add(letter.payload());
        posted.put(++version, letter);
    }

    synchronized Changes upTo(long last) {
        return new Changes(
                List.copyOf(done.headMap(last, true).values()),
                List.copyOf(posted.headMap(last, true).values()));
    }

    /** Drops the entries that a save has stored, and returns them. */
    synchronized Changes saved(long last) {
        Changes changes = upTo(last);
        changes.posted.forEach(letter -> quota.remove(letter.payload()));
        done.headMap(last, true).clear();
        posted.headMap(last, true).clear();
        return changes;
    }
}
