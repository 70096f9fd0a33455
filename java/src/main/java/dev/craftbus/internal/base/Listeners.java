package dev.craftbus.internal.base;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** A user's callbacks for one thing, in the order added. One that throws is logged, and the others still run. */
public final class Listeners<T> {
    public interface Listener<T> {
        void accept(T value) throws Exception;
    }

    private final List<Listener<T>> all = new CopyOnWriteArrayList<>();
    private final String what;
    private final Log log;

    public Listeners(String what, Log log) {
        this.what = what;
        this.log = log;
    }

    public Runnable add(Listener<T> listener) {
        // Its own object, so that the undo removes this entry and not an equal one.
        Listener<T> entry = listener::accept;
        all.add(entry);
        return () -> all.remove(entry);
    }

    public boolean isEmpty() {
        return all.isEmpty();
    }

    /** Call it in a {@link Lane}. A careless listener's interrupt flag does not reach the next. */
    public void run(T value) {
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
