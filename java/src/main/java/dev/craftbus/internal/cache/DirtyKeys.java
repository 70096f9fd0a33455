package dev.craftbus.internal.cache;

import java.util.LinkedHashSet;
import java.util.Set;

/** The keys that wait for a load in the background. Those that are pinned, or known to have changed, go first. */
final class DirtyKeys<V> {
    private final Set<Slot<V>> urgent = new LinkedHashSet<>();
    private final Set<Slot<V>> others = new LinkedHashSet<>();

    void add(Slot<V> slot, boolean isUrgent) {
        if (isUrgent) {
            others.remove(slot);
            urgent.add(slot);
        } else if (!urgent.contains(slot)) others.add(slot);
    }

    void remove(Slot<V> slot) {
        if (!urgent.remove(slot)) others.remove(slot);
    }

    /** Whether keys that are not urgent are waiting, as they do in the re-read after a gap. */
    boolean hasBacklog() {
        return !others.isEmpty();
    }

    /** Null if there is none. */
    Slot<V> next() {
        Set<Slot<V>> line = urgent.isEmpty() ? others : urgent;
        return line.isEmpty() ? null : line.iterator().next();
    }
}
