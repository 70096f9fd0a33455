package dev.craftbus.internal.link;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentSkipListSet;

/** The other members, as the relay names them. Only {@link #names} is safe from any thread. */
public final class Members {
    public enum Leaving {
        GONE,
        /** It is no longer counted, but only because this member is cut off. */
        UNHEARD
    }

    interface Events {
        void joined(String serverId);

        void left(String serverId, Leaving how);
    }

    private final String self;
    private final Events events;
    private final Set<String> names = new ConcurrentSkipListSet<>();
    /** Members of an earlier relay, which this one has not named yet. */
    private final Set<String> unnamed = new TreeSet<>();

    private final List<String> present = new ArrayList<>();

    Members(String self, Events events) {
        this.self = self;
        this.events = events;
    }

    List<String> names() {
        return List.copyOf(names);
    }

    /** Part of the list that the next {@link #restart} takes. */
    void present(List<String> part) {
        present.addAll(part);
    }

    /** A subscription has not resumed. Those it knew may still be redialling, unless the relay has settled. */
    void restart(boolean settled) {
        unnamed.addAll(names);
        change(List.of(), present, settled);
        present.clear();
    }

    void change(List<String> left, List<String> joined, boolean settled) {
        left.forEach(name -> remove(name, Leaving.GONE));
        for (String name : joined) {
            unnamed.remove(name);
            if (!name.equals(self) && names.add(name)) events.joined(name);
        }
        if (settled) List.copyOf(unnamed).forEach(name -> remove(name, Leaving.GONE));
    }

    /** A link has ended, perhaps halfway through its list. */
    void down(boolean tooLateToResume) {
        present.clear();
        if (tooLateToResume) names.forEach(name -> remove(name, Leaving.UNHEARD));
    }

    private void remove(String name, Leaving how) {
        unnamed.remove(name);
        if (names.remove(name)) events.left(name, how);
    }
}
