package dev.craftbus;

import java.util.Map;
import java.util.TreeMap;

/** Which of one sender's numbers have arrived. */
final class Sequence {
    static final long NONE = -1;
    /** Past this, the oldest hole is forgotten, and a message that would have filled it counts as a duplicate. */
    private static final int MAX_HOLES = 4096;

    private static final long REPORTED = Long.MAX_VALUE;

    private record Hole(long last, long noticed) {}

    /** By their first number. */
    private final TreeMap<Long, Hole> holes = new TreeMap<>();

    private long highest;
    private boolean forgotUnreported;

    boolean hasUnreported() {
        return forgotUnreported || (!holes.isEmpty() && holes.lastEntry().getValue().noticed != REPORTED);
    }

    /** Notes that every number up to {@code last} was given out. */
    void expect(long last, long now) {
        if (last <= highest) return;
        add(highest + 1, new Hole(last, now));
        highest = last;
    }

    /** Notes an arrival. False for a duplicate. */
    boolean accept(long number, long now) {
        if (number > highest) {
            expect(number - 1, now);
            highest = number;
            return true;
        }
        Long first = holes.floorKey(number);
        if (first == null || number > holes.get(first).last) return false;
        Hole hole = holes.remove(first);
        add(first, new Hole(number - 1, hole.noticed));
        add(number + 1, hole);
        return true;
    }

    /**
     * If a hole noticed by {@code deadline} is still open, returns the lowest missing number not yet reported. All open
     * holes then count as reported, since one re-read covers them.
     */
    long takeOverdue(long deadline) {
        long overdue = holes.entrySet().stream()
                .filter(hole -> hole.getValue().noticed <= deadline)
                .map(Map.Entry::getKey)
                .findFirst()
                .orElse(forgotUnreported ? highest : NONE);
        if (overdue == NONE) return NONE;
        forgotUnreported = false;
        holes.replaceAll((first, hole) -> new Hole(hole.last, REPORTED));
        return overdue;
    }

    private void add(long first, Hole hole) {
        if (first <= hole.last) holes.put(first, hole);
        if (holes.size() > MAX_HOLES && holes.pollFirstEntry().getValue().noticed != REPORTED) forgotUnreported = true;
    }
}
