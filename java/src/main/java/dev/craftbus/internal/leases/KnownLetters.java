package dev.craftbus.internal.leases;

import dev.craftbus.Lease.Letter;
import java.util.List;
import java.util.NavigableMap;
import java.util.TreeMap;

/** The letters for one lease that the table has as waiting, and that this server has read. The lock of the holdings guards it. */
final class KnownLetters {
    private static final int MAX_KNOWN = 10_000;

    enum State {
        WAITING,
        APPLIED,
        /** It is kept from the handler that threw. */
        FAILED
    }

    static final class Known {
        final long seq;
        final Letter letter;
        State state = State.WAITING;

        Known(long seq, Letter letter) {
            this.seq = seq;
            this.letter = letter;
        }
    }

    private final NavigableMap<Long, Known> bySeq = new TreeMap<>();
    private final Quota quota = new Quota(MAX_KNOWN);

    boolean isFull() {
        return quota.isFull();
    }

    List<Long> seqs() {
        return List.copyOf(bySeq.keySet());
    }

    /** In the order in which they were stored. */
    List<Known> inState(State state) {
        return bySeq.values().stream().filter(known -> known.state == state).toList();
    }

    /** Takes in the table's first letters, and forgets those that an admin has withdrawn. {@code isCut} if the table may have more. */
    void become(NavigableMap<Long, Letter> listed, boolean isCut) {
        forget(bySeq.headMap(isCut ? listed.lastKey() : Long.MAX_VALUE).keySet().stream()
                .filter(seq -> !listed.containsKey(seq))
                .toList());
        listed.forEach((seq, letter) -> {
            if (letter == null) return;
            bySeq.put(seq, new Known(seq, letter));
            quota.add(letter.payload());
        });
    }

    void forget(List<Long> seqs) {
        for (long seq : seqs) quota.remove(bySeq.remove(seq).letter.payload());
    }
}
