package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.internal.base.Deadline;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;

@Isolated("It looks at every thread of the JVM")
class CacheThreadsTest extends CacheFixture {
    @Test
    void userCodeRunsOffTheCallersThreadAndCloseLeavesNoThread() {
        Set<Thread> seen = ConcurrentHashMap.newKeySet();
        Set<Thread> before = Thread.getAllStackTraces().keySet();
        var cache = cache(options -> options.load(key -> "" + seen.add(Thread.currentThread())));
        var heard = new CompletableFuture<Boolean>();
        cache.onChange(change -> heard.complete(seen.add(Thread.currentThread())));
        cache.update("a", () -> seen.add(Thread.currentThread())).join();
        heard.join();
        assertFalse(seen.contains(Thread.currentThread()));
        cache.close();
        Set<Thread> left = new HashSet<>(Thread.getAllStackTraces().keySet());
        left.removeIf(thread -> before.contains(thread) || !thread.getName().startsWith("craftbus"));
        assertEquals(Set.of(), left);
    }

    @Test
    void savesOfOneKeyRunInOrderAndHoldUpNoOtherKey() {
        var cache = cache();
        var gate = new CountDownLatch(1);
        List<Integer> order = new CopyOnWriteArrayList<>();
        cache.update("a", gate::await);
        var updates = IntStream.range(0, 200)
                .mapToObj(i -> cache.update("a", () -> order.add(i)))
                .toList();
        cache.update("b", () -> {}).join();
        assertEquals(List.of(), order);
        gate.countDown();
        updates.forEach(CompletableFuture::join);
        assertEquals(IntStream.range(0, 200).boxed().toList(), order);
    }

    @Test
    void moreCallbacksThanThreadsMayAllJoinAGet() throws Exception {
        var cache = cache();
        holding = true;
        var done = new CountDownLatch(300);
        for (long i = done.getCount(); i > 0; i--) {
            String other = "other" + i;
            cache.get("a").thenRun(() -> cache.get(other).join()).thenRun(done::countDown);
        }
        nextQuery();
        releaseAll();
        done.await();
    }

    @Test
    void aLoaderASaveAndAListenerMayJoinAGet() {
        AtomicReference<SyncedCache<String>> self = new AtomicReference<>();
        var cache = cache(options -> options.concurrency(1)
                .load(key -> key.equals("outer") ? self.get().get("inner").join() : key));
        self.set(cache);
        var heard = new CompletableFuture<String>();
        cache.onChange(change -> heard.complete(cache.get("by-listener").join()));
        cache.update("outer", () -> cache.get("by-save").join()).join();
        assertEquals(fresh("inner"), cache.peek("outer"));
        assertEquals("by-listener", heard.join());
    }

    @Test
    void aStuckListenerAndStuckCallbacksStallNothingElse() throws Exception {
        var cache = cache();
        var gate = new CompletableFuture<Void>();
        cleanups.add(0, () -> gate.complete(null));
        cache.onChange(change -> gate.join());
        holding = true;
        for (int i = 0; i < 8; i++) cache.get("a").thenRun(gate::join);
        nextQuery();
        releaseAll();
        cache.update("a", () -> rows.put("a", "new")).join();
        awaitFresh(cache, "a", "new");
    }

    @Test
    void oneCallerCancellingHarmsNoOther() throws Exception {
        var cache = cache();
        holding = true;
        var cancelled = cache.get("a");
        var other = cache.get("a");
        cancelled.cancel(true);
        assertThrows(CancellationException.class, cancelled::join);
        nextQuery().finish();
        assertNull(other.join());
    }

    @Test
    void closeFinishesAcceptedSaves() {
        var cache = cache();
        var saved = new AtomicInteger();
        var updates = IntStream.range(0, 500)
                .mapToObj(i -> cache.update("a", saved::incrementAndGet))
                .toList();
        cache.close();
        assertEquals(500, saved.get());
        updates.forEach(CompletableFuture::join);
        assertTrue(logged().get(0).endsWith("changes that no other member was told of"));
    }

    @Test
    void closeFailsWaitingCallersInterruptsAHungLoadAndRefusesMore() throws Exception {
        var cache = cache();
        Runnable release = cache.pin("pinned");
        cache.get("pinned").join();
        holding = true;
        var waiting = cache.get("a");
        nextQuery();
        cache.close();
        release.run();
        assertEquals(List.of(), logged());
        assertEquals(Optional.empty(), cache.peek("pinned"));
        assertEquals(Code.CLOSED, code(waiting));
        assertEquals(Code.CLOSED, code(cache.get("pinned")));
        assertEquals(Code.CLOSED, code(cache.update("a", () -> {})));
        assertThrows(CraftbusException.class, () -> cache.pin("a"));
        assertThrows(CraftbusException.class, () -> cache.announce("a"));
        assertThrows(CraftbusException.class, cache::announceAll);
    }

    @Test
    void closeWaitsWhileSavesMakeProgressEvenIfInterrupted() {
        var cache = cache(options -> options.concurrency(1));
        var closer = Thread.currentThread();
        // Together they take longer than the patience.
        var updates = IntStream.range(0, 30)
                .mapToObj(i -> cache.update("k" + i, () -> {
                    if (i % 10 == 5) closer.interrupt();
                    Thread.sleep(100);
                }))
                .toList();
        closer.interrupt();
        cache.close(Deadline.NEVER, 2000);
        assertTrue(Thread.interrupted());
        updates.forEach(CompletableFuture::join);
    }

    @Test
    void anInterruptThatComesWhileCloseWaitsForItsThreadsIsKept() throws Exception {
        var closer = Thread.currentThread();
        var loading = new CountDownLatch(1);
        var cache = cache(options -> options.load(key -> {
            try {
                loading.countDown();
                return "" + new CountDownLatch(1).await(1, TimeUnit.DAYS);
            } finally {
                closer.interrupt();
            }
        }));
        cache.get("a");
        loading.await();
        cache.close(Duration.ZERO);
        until(Thread::interrupted);
    }

    @Test
    void closeGivesUpOnAHungSaveAndFailsThoseBehindIt() {
        for (boolean limited : List.of(true, false)) {
            var cache = cache();
            var gate = new Semaphore(0);
            var hung = cache.update("a", gate::acquire);
            var behind = cache.update("a", () -> rows.put("a", "never"));
            until(gate::hasQueuedThreads);
            if (limited) cache.close(Duration.ofMillis(10));
            else cache.close(Deadline.NEVER, 10);
            assertInstanceOf(InterruptedException.class, failure(hung));
            assertEquals(Code.CLOSED, code(behind));
            assertEquals(Map.of(), rows);
        }
    }

    @Test
    void aSaveMayCloseTheCacheAndThoseBehindItStillRun() {
        var cache = cache();
        var queued = new CountDownLatch(1);
        cache.update("a", () -> {
            queued.await();
            cache.close();
        });
        var behind = cache.update("a", () -> rows.put("a", "saved"));
        queued.countDown();
        behind.join();
        assertEquals(Map.of("a", "saved"), rows);
    }

    @Test
    void anInterruptFlagReachesNoLaterSaveOrListener() {
        var cache = cache(options -> options.concurrency(1));
        List<Boolean> flags = new CopyOnWriteArrayList<>();
        Runnable careless = () -> {
            flags.add(Thread.currentThread().isInterrupted());
            Thread.currentThread().interrupt();
        };
        for (int i = 0; i < 2; i++) cache.onChange(change -> careless.run());
        for (int i = 0; i < 10; i++) cache.update("k" + i, careless::run);
        until(() -> flags.size() == 30);
        assertEquals(Set.of(false), Set.copyOf(flags));
    }

    @Test
    void aGivenExecutorRunsLoadsSavesAndListenersAndIsLeftRunning() throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(1, Daemons.named("given"));
        cleanups.add(pool::shutdownNow);
        List<String> ran = new CopyOnWriteArrayList<>();
        Runnable note = () -> ran.add(Thread.currentThread().getName());
        var cache = cache(options -> options.executor(pool).load(key -> {
            note.run();
            return read(key);
        }));
        cache.onChange(change -> note.run());
        holding = true;
        cache.update("a", note::run);
        nextQuery().finish();
        until(() -> ran.size() == 3);
        assertEquals(Set.of("given"), Set.copyOf(ran));
        cache.close();
        assertFalse(pool.isShutdown());
    }

    @Test
    void anExecutorThatIsFullOrDirectOrRefusesOrDropsLosesNoSave() {
        ExecutorService single = Executors.newFixedThreadPool(1);
        cleanups.add(single::shutdownNow);
        Executor refusing = task -> {
            throw new IllegalStateException("The plugin is disabled");
        };
        var caches = List.<Executor>of(single, Runnable::run, refusing, task -> {}).stream()
                .map(executor -> cache(options -> options.executor(executor)))
                .toList();
        var saved = new AtomicInteger();
        var updates = caches.stream()
                .map(cache -> cache.update("a", () -> {
                    cache.get("other").join();
                    saved.incrementAndGet();
                }))
                .toList();
        caches.forEach(SyncedCache::close);
        assertEquals(4, saved.get());
        updates.forEach(CompletableFuture::join);
    }

    @Test
    void aListenerMayCloseTheCache() {
        var cache = cache();
        var closed = new CompletableFuture<Void>();
        cache.onChange(change -> {
            cache.close();
            closed.complete(null);
        });
        cache.pin("a");
        closed.join();
        assertEquals(List.of(), logged());
    }
}
