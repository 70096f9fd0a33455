package dev.craftbus.internal.leases;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Lease;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.bus.Member;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;

/** The leases of one name on one server: it starts their parts, admits acquisitions, and closes them all. */
public final class Keeper<V> {
    private static final int MAX_ACQUIRING = 10_000;
    /** For the threads to end, once all is saved. */
    private static final long RETURN_MS = 1000;

    private final Holdings<V> holdings = new Holdings<>();
    private final Set<Acquisition<V>> acquiring = new HashSet<>();
    private final AtomicBoolean isStopped = new AtomicBoolean();
    private final Workers workers;
    private final Questions questions;
    private final Runnable stopAnswering;
    private final Runnable stopListening;
    private final Pool pool;
    private final Parts<V> parts;
    private final Watch watch;
    /** Guarded by {@link #acquiring}. */
    private boolean closing;

    public Keeper(Member member, LeaseOptions<V> options) {
        Log log = member.log();
        workers = member.workers(options.name());
        questions = new Questions(member, options.name(), holdings, workers);
        // It throws for a second set of leases with this name, which must then hold nothing open.
        stopAnswering = questions.answerNewcomers();
        pool = Pool.open(options.source(), log);
        var store = new Store(pool, workers, options, member.serverId());
        Lane game = HeldLease.laneOn(options.executor(), () -> false, workers, log);
        var postOffice = new PostOffice(member, options.name(), holdings, store, workers, this::expectMail);
        stopListening = member.watch(postOffice);
        parts = new Parts<>(
                options, holdings, store, postOffice, new Troubles(member, options.name()), workers, game, log);
        watch = new Watch(parts);
    }

    public CompletableFuture<Lease<V>> acquire(String key) {
        return admit(key, Acquisition::demand);
    }

    public CompletableFuture<Optional<Lease<V>>> tryAcquire(String key) {
        return admit(key, Acquisition::takeIfVacant);
    }

    public CompletableFuture<Void> post(String key, String payload) {
        return parts.postOffice().post(new Outgoing(key, payload));
    }

    public CompletableFuture<Void> post(String key, String payload, String id) {
        return parts.postOffice().post(new Outgoing(key, id, payload));
    }

    public void close() {
        List<Acquisition<V>> acquisitions;
        synchronized (acquiring) {
            closing = true;
            acquisitions = List.copyOf(acquiring);
        }
        holdings.beginClosing();
        acquisitions.forEach(acquisition -> acquisition.abort(closed()));
        List<HeldLease<V>> leases = holdings.held();
        // The executor may be this very thread, so a snapshot that failed is taken again from here too.
        for (CompletableFuture<Void> woken; (woken = holdings.nextWaking()) != null; woken.join())
            for (HeldLease<V> lease : leases) Workers.uninterrupted(lease::finishForClose);
        if (!isStopped.getAndSet(true)) Workers.uninterrupted(this::stop);
        for (HeldLease<V> lease : leases) if (lease.unsaved != null) throw lease.unsaved;
    }

    private <T> CompletableFuture<T> admit(String key, Function<Acquisition<V>, CompletableFuture<T>> start) {
        var acquisition = new Acquisition<>(parts, watch, questions, key);
        synchronized (acquiring) {
            if (closing) return CompletableFuture.failedFuture(closed());
            if (acquiring.size() >= MAX_ACQUIRING)
                return CompletableFuture.failedFuture(
                        new CraftbusException(Code.REFUSED, MAX_ACQUIRING + " leases are already being acquired"));
            acquiring.add(acquisition);
        }
        CompletableFuture<T> given = start.apply(acquisition);
        given.whenComplete((received, error) -> {
            synchronized (acquiring) {
                acquiring.remove(acquisition);
            }
        });
        return given;
    }

    /** The acquisitions come first, so that one which becomes a lease meanwhile is told in either form. */
    private void expectMail(List<String> ids) {
        synchronized (acquiring) {
            for (Acquisition<V> acquisition : acquiring)
                if (ids.contains(acquisition.id)) acquisition.expectsMail = true;
        }
        ids.forEach(holdings::expectMail);
    }

    private void stop() {
        stopAnswering.run();
        stopListening.run();
        Deadline returned = Deadline.in(RETURN_MS);
        pool.close(returned);
        workers.stop();
        workers.join(returned);
    }

    static CraftbusException closed() {
        return new CraftbusException(Code.CLOSED, "The leases are closed");
    }
}
