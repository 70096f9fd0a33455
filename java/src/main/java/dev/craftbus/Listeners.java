package dev.craftbus;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** A user's callbacks for one thing, in the order added. One that throws is logged, and the others still run. */
final class Listeners<T> {
    interface Listener<T> {
        void accept(T value) throws Exception;
    }

    private final List<Listener<T>> all = new CopyOnWriteArrayList<>();
    private final String what;
    private final Log log;

    Listeners(String what, Log log) {
        this.what = what;
        this.log = log;
    }

    Runnable add(Listener<T> listener) {
        // Its own object, so that the undo removes this entry and not an equal one.
        Listener<T> entry = listener::accept;
        all.add(entry);
        return () -> all.remove(entry);
    }

    boolean isEmpty() {
        return all.isEmpty();
    }

    /** Call it in a {@link Lane}. A careless listener's interrupt flag does not reach the next. */
    void run(T value) {
        for (Listener<T> listener : all) {
            try {
                listener.accept(value);
            } catch (Throwable error) {
                log.unheard(what + " failed", error);
            }
            Thread.interrupted();
        }
    }
}
