package dev.craftbus.internal.leases;

import java.util.ArrayList;
import java.util.List;

/**
 * Keeps a lease's snapshots and its mail handler apart, so that no snapshot has half of a letter's effect. No thread waits
 * at it: whichever comes second is run once the first has ended.
 */
final class Gate {
    private final Object lock;
    private final List<Runnable> afterHandler = new ArrayList<>();
    private Thread handling;
    /** Those that have been called for, and not yet taken. */
    private int snapshots;

    private Runnable afterSnapshots;

    Gate(Object lock) {
        this.lock = lock;
    }

    /** Needs the lock. The caller must run the result once it has left the lock. */
    Runnable snapshot(Runnable take) {
        snapshots++;
        Runnable whole = () -> {
            take.run();
            taken();
        };
        if (handling == null) return whole;
        afterHandler.add(whole);
        return () -> {};
    }

    /** Needs the lock. If the handler may not run now, {@code retry} is run under the lock after the snapshots. */
    boolean enter(Runnable retry) {
        if (snapshots > 0) afterSnapshots = retry;
        if (snapshots > 0 || handling != null) return false;
        handling = Thread.currentThread();
        return true;
    }

    /** Needs the lock. */
    boolean isInside() {
        return handling == Thread.currentThread();
    }

    /** Needs the lock. The caller must run these snapshots once it has left the lock. */
    List<Runnable> leave() {
        handling = null;
        List<Runnable> heldBack = List.copyOf(afterHandler);
        afterHandler.clear();
        return heldBack;
    }

    private void taken() {
        synchronized (lock) {
            if (--snapshots > 0 || afterSnapshots == null) return;
            afterSnapshots.run();
            afterSnapshots = null;
        }
    }
}
