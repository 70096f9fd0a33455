package dev.craftbus.internal.cache;

import dev.craftbus.CraftbusException;
import dev.craftbus.internal.base.Backoff;
import dev.craftbus.internal.base.Workers;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.function.Consumer;

/** Calls the user's loader, and judges the database by its latest calls. Needs the given lock. */
final class Database<V> {
    private static final int MAX_CALLERS_LOADS = 64;

    /** Threads for loads, with those that have timed out and go on, besides twice the concurrency. */
    private static final int MAX_THREADS = 80;

    /** With no success between them. A few bad keys must not pass for an outage. */
    private static final int FAILING_CALLS = 8;

    private static final long MAX_PROBE_MS = 5000;

    /** A hung load may never end, so this is the only way to learn that the database is back. */
    private static final long HUNG_PROBE_MS = 30_000;

    enum Purpose {
        CALLER,
        BACKGROUND,
        PROBE
    }

    /** Values in the order of the keys, or an error. {@code divisible}: its halves may do better. */
    record Result<V>(List<V> values, Throwable error, boolean divisible) {}

    private final CacheOptions<V> options;
    private final Workers workers;
    private final Executor executor;
    private final Object lock;
    private final Runnable placeFreed;
    private final Set<Call> forCallers = new HashSet<>();
    private final Set<Call> inBackground = new HashSet<>();
    private final Set<Call> hung = new HashSet<>();
    private final List<List<String>> failing = new ArrayList<>();
    private int threadsInUse;
    private int probes;
    private long probeAt = Workers.now();

    Database(CacheOptions<V> options, Workers workers, Executor executor, Object lock, Runnable placeFreed) {
        this.options = options;
        this.workers = workers;
        this.executor = executor;
        this.lock = lock;
        this.placeFreed = placeFreed;
    }

    boolean down() {
        return failing.size() >= FAILING_CALLS || hung.size() >= options.concurrency();
    }

    boolean hasPlaceForCaller() {
        return forCallers.size() < MAX_CALLERS_LOADS;
    }

    boolean hasPlaceInBackground() {
        if (down()) return inBackground.isEmpty() && Workers.now() >= probeAt;
        return inBackground.size() + hung.size() < options.concurrency();
    }

    /** {@code done} runs once, later, under the lock. */
    void read(List<String> keys, Purpose purpose, Consumer<Result<V>> done) {
        Call call = new Call(keys, purpose, done);
        call.running.add(call);
        call.deadline = workers.after(options.timeoutMs(), call::timeOut);
        if (threadsInUse < MAX_THREADS + 2 * options.concurrency()) {
            threadsInUse++;
            executor.execute(call::run);
        } else {
            var error = new CraftbusException(CraftbusException.Code.REFUSED, "Too many loads are hung");
            workers.soon(() -> call.end(new Result<>(null, error, false)));
        }
    }

    CraftbusException timeout() {
        return new CraftbusException(CraftbusException.Code.TIMEOUT, "A load took over " + options.timeoutMs() + " ms");
    }

    private final class Call {
        final List<String> keys;
        final Purpose purpose;
        final Consumer<Result<V>> done;
        final Set<Call> running;
        Future<?> deadline;

        Call(List<String> keys, Purpose purpose, Consumer<Result<V>> done) {
            this.keys = keys;
            this.purpose = purpose;
            this.done = done;
            running = purpose == Purpose.CALLER ? forCallers : inBackground;
        }

        void run() {
            Result<V> result;
            try {
                result = new Result<>(Keys.load(options.loader(), keys), null, false);
            } catch (Throwable error) {
                result = new Result<>(null, error, keys.size() > 1);
            }
            synchronized (lock) {
                threadsInUse--;
                end(result);
            }
        }

        void end(Result<V> result) {
            synchronized (lock) {
                deadline.cancel(false);
                if (running.remove(this)) report(result, down());
                else if (hung.remove(this) && probeAt > Workers.now() + MAX_PROBE_MS) probeIn(MAX_PROBE_MS);
                placeFreed.run();
            }
        }

        /** The thread is not interrupted, because some drivers close their files when it is. */
        void timeOut() {
            synchronized (lock) {
                if (!running.remove(this)) return;
                boolean wasDown = down();
                if (purpose != Purpose.CALLER && hung.size() < 2 * options.concurrency()) hung.add(this);
                report(new Result<>(null, timeout(), false), wasDown);
                placeFreed.run();
            }
        }

        private void report(Result<V> result, boolean wasDown) {
            if (result.error() == null) {
                failing.clear();
                hung.clear();
                probes = 0;
            } else {
                if (failing.size() < FAILING_CALLS) {
                    // A half takes the place of its batch, so the hunt for one bad key counts once.
                    failing.removeIf(earlier -> earlier.contains(keys.get(0)));
                    failing.add(keys);
                }
                if (purpose == Purpose.PROBE || (down() && !wasDown)) probeIn(pause());
            }
            done.accept(result);
        }
    }

    private long pause() {
        if (hung.size() >= 2 * options.concurrency()) return HUNG_PROBE_MS;
        return Backoff.millis(probes++, MAX_PROBE_MS);
    }

    private void probeIn(long ms) {
        probeAt = Workers.now() + ms;
        workers.after(ms, () -> {
            synchronized (lock) {
                placeFreed.run();
            }
        });
    }
}
