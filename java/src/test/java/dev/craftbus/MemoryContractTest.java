package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Here each outcome must hold as soon as {@code settle()} returns. */
class MemoryContractTest extends ContractTest {
    private final MemoryNetwork network = new MemoryNetwork();

    @AfterEach
    void close() {
        network.close();
    }

    @Override
    MessageBus bus(String id) {
        return network.builder(TestRelay.CHANNEL, id).logger(log.logger).build();
    }

    @Override
    void kill(String id) {
        network.kill(id);
    }

    @Override
    void becomes(Object expected, Supplier<?> actual) {
        network.settle();
        assertEquals(expected, actual.get());
    }

    @Override
    void expectFailure(Class<? extends Throwable> kind) {
        assertThrows(kind, network::settle);
    }

    @Test
    void settleWaitsForAllThatHandlersPublishAndChannelsStayApart() {
        var count = new AtomicInteger();
        var buses = List.of(network.bus("a:b", "hub"), network.bus("a:b", "game"), network.bus("c:d", "game"));
        for (MessageBus bus : buses) {
            bus.subscribe("t", message -> {
                if (count.incrementAndGet() < 500) bus.publish("t", "");
            });
            bus.register();
        }
        network.settle();
        buses.get(0).publish("t", "");
        becomes(500, count::get);
        assertEquals(List.of(), buses.get(2).members());
    }

    @Test
    void anIdIsTakenUntilItsMemberIsKilled() {
        MessageBus hub = join("hub");
        join("game");
        MessageBus second = bus("game");
        assertEquals(
                CraftbusException.Code.REFUSED,
                RelayFixture.failure(second.register()).code());
        kill("game");
        assertThrows(IllegalArgumentException.class, () -> kill("game"));
        becomes(List.of(), hub::members);
        second.register();
        becomes(List.of("game"), hub::members);
    }
}
