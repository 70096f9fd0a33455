package dev.craftbus.internal.memory;

import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Observer;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import java.util.HashMap;
import java.util.Map;

/** The open jobs of a test network's buses, and the first failure of a user's code among them. */
public final class Settling {
    private record Owner(Member member, Workers workers) {}

    private final Map<Owner, Integer> open = new HashMap<>();
    private Throwable failure;

    public Observer observe(Member member) {
        return new Observer() {
            @Override
            public Runnable count(Workers workers, Runnable job) {
                var owner = new Owner(member, workers);
                add(owner, 1);
                return () -> {
                    try {
                        job.run();
                    } finally {
                        add(owner, -1);
                    }
                };
            }

            @Override
            public void stopped(Workers workers) {
                add(new Owner(member, workers), 0);
            }

            @Override
            public void failed(Throwable error) {
                synchronized (Settling.this) {
                    if (failure == null) failure = error;
                }
            }
        };
    }

    /** Whether the registered buses had no open job by the deadline. */
    public synchronized boolean await(Deadline deadline) throws InterruptedException {
        while (open.keySet().stream().map(Owner::member).anyMatch(Member::isRegistered)) {
            long left = deadline.msLeft();
            if (left <= 0) return false;
            wait(left);
        }
        return true;
    }

    /** Each failure is thrown once. */
    public synchronized void throwFailure() {
        Throwable first = failure;
        failure = null;
        if (first instanceof Error error) throw error;
        if (first instanceof RuntimeException unchecked) throw unchecked;
        if (first != null) throw new IllegalStateException("A handler failed: " + Log.reasonOf(first), first);
    }

    private synchronized void add(Owner owner, int jobs) {
        Workers workers = owner.workers();
        if (open.merge(owner, jobs, Integer::sum) > 0 && !workers.isStopped()) return;
        open.remove(owner);
        notifyAll();
    }
}
