package dev.craftbus.internal.leases;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.CraftbusException.Code;
import dev.craftbus.LeaseFixture;
import dev.craftbus.RelayFixture;
import dev.craftbus.TestLog;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.leases.Pool.Kind;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.IntStream;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** How jobs share a pool of two. The interop tests have real pools, whose limits are too long to wait for. */
class PoolTest {
    private static final int LIMIT_MS = 2000;

    private final Semaphore free = new Semaphore(2, true);
    private final DataSource source = stub(DataSource.class, method -> borrow());
    private final Log log = new TestLog().asLog();
    private final Pool pool = new Pool(source, LIMIT_MS, log);

    @AfterEach
    void close() {
        pool.close(Deadline.in(1000));
    }

    @Test
    void timeInTheQueueDoesNotCountTowardTheLimit() {
        List<CompletableFuture<Boolean>> jobs = times(30, () -> {
            Thread.sleep(LIMIT_MS / 10);
            return true;
        });
        assertEquals(30, jobs.stream().filter(CompletableFuture::join).count());
    }

    @Test
    void slowJobsLeaveAConnectionForACheck() throws Exception {
        var over = new CountDownLatch(1);
        List<CompletableFuture<Boolean>> jobs = times(5, () -> {
            over.await();
            return true;
        });
        for (int checks = 0; checks < 3; checks++) {
            LeaseFixture.until(() -> free.availablePermits() == 0);
            assertFalse(pool.run(
                            Kind.CHECK,
                            LIMIT_MS,
                            (connection, result) -> jobs.stream().anyMatch(CompletableFuture::isDone))
                    .join());
        }
        over.countDown();
        jobs.forEach(CompletableFuture::join);
        LeaseFixture.until(() -> free.availablePermits() == 2);
    }

    @Test
    void aPoolThatNeverAnswersFailsEveryJobAtTheLimit() {
        free.drainPermits();
        for (var job : times(100, () -> true))
            assertEquals(Code.TIMEOUT, RelayFixture.failure(job).code());
    }

    @Test
    void aJobThatHangsFailsAtTheLimitAndIsInterrupted() throws Exception {
        var hanging = times(1, () -> new CountDownLatch(1).await(1, TimeUnit.DAYS));
        assertEquals(Code.TIMEOUT, RelayFixture.failure(hanging.get(0)).code());
        LeaseFixture.until(() -> free.availablePermits() == 2);
    }

    @Test
    void leasesOnOnePoolShareItsQueueUntilTheLastHasClosed() {
        Pool first = Pool.open(source, log), second = Pool.open(source, log);
        assertSame(first, second);
        first.close(Deadline.in(0));
        assertEquals(
                "ran",
                second.run(Kind.JOB, LIMIT_MS, (connection, result) -> "ran").join());
        second.close(Deadline.in(1000));
        assertEquals(
                Code.CLOSED,
                RelayFixture.failure(second.run(Kind.JOB, LIMIT_MS, (connection, result) -> ""))
                        .code());
    }

    @Test
    void aConnectionThatCannotBePutRightIsClosedBehindItsPool() throws Exception {
        try (var physical = DriverManager.getConnection("jdbc:sqlite::memory:")) {
            Connection pooled = stub(Connection.class, method -> switch (method) {
                case "getMetaData" -> stub(DatabaseMetaData.class, any -> "SQLite");
                case "getAutoCommit" -> true;
                case "getNetworkTimeout" -> 0;
                case "unwrap" -> physical;
                case "commit", "rollback" -> throw new IllegalStateException("broken");
                default -> null;
            });
            var connection = new BorrowedConnection(pooled);
            assertThrows(IllegalStateException.class, () -> connection.transaction(LIMIT_MS, LIMIT_MS, () -> null));
            assertTrue(physical.isClosed());
        }
    }

    private List<CompletableFuture<Boolean>> times(int count, Callable<Boolean> work) {
        return IntStream.range(0, count)
                .mapToObj(at -> pool.run(Kind.JOB, LIMIT_MS, (connection, result) -> work.call()))
                .toList();
    }

    private Connection borrow() {
        try {
            free.acquire();
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
        return stub(Connection.class, method -> {
            if (!method.equals("close")) return stub(DatabaseMetaData.class, any -> "MariaDB");
            free.release();
            return null;
        });
    }

    private static <T> T stub(Class<T> type, Function<String, Object> answer) {
        return type.cast(Proxy.newProxyInstance(
                PoolTest.class.getClassLoader(),
                new Class<?>[] {type},
                (proxy, method, args) -> answer.apply(method.getName())));
    }
}
