package dev.craftbus;

import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** A real relay for each test, and buses and routes to it that are closed afterwards. */
public abstract class RelayFixture {
    static final Duration PATIENCE = Duration.ofSeconds(30);

    final TestLog log = new TestLog();
    final List<MessageBus> buses = new ArrayList<>();
    private final List<Route> routes = new ArrayList<>();
    TestRelay relay;

    @BeforeEach
    void start() throws IOException {
        relay = new TestRelay();
    }

    @AfterEach
    void stop() throws IOException {
        buses.parallelStream().forEach(MessageBus::unregister);
        for (Route route : routes) route.close();
        relay.close();
    }

    Route route() throws IOException {
        routes.add(new Route(relay.port()));
        return routes.get(routes.size() - 1);
    }

    MessageBus.Builder builder(String id) {
        return builder(relay.link(), id);
    }

    MessageBus.Builder builder(RelayLink link, String id) {
        return MessageBus.builder(link, TestRelay.CHANNEL, id).logger(log.logger);
    }

    MessageBus join(MessageBus.Builder builder) {
        MessageBus bus = builder.build();
        buses.add(bus);
        bus.register().join();
        return bus;
    }

    public static CraftbusException failure(CompletableFuture<?> future) {
        return assertInstanceOf(
                CraftbusException.class,
                assertThrows(CompletionException.class, future::join).getCause());
    }
}
