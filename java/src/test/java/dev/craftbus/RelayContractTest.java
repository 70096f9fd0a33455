package dev.craftbus;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

class RelayContractTest extends ContractTest {
    private final RelayFixture fixture = new RelayFixture() {};
    private final Map<String, Route> routes = new HashMap<>();

    @BeforeEach
    void start() throws IOException {
        fixture.start();
    }

    @AfterEach
    void stop() throws IOException {
        fixture.stop();
    }

    @Override
    MessageBus bus(String id) {
        try {
            routes.put(id, fixture.route());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        MessageBus bus =
                fixture.builder(routes.get(id).link(), id).logger(log.logger).build();
        fixture.buses.add(bus);
        return bus;
    }

    @Override
    void kill(String id) {
        routes.get(id).reset(Route.Fault.DOWN);
        fixture.buses.stream()
                .filter(bus -> bus.serverId().equals(id))
                .forEach(bus -> bus.member().die());
    }

    @Override
    void becomes(Object expected, Supplier<?> actual) {
        CacheFixture.until(() -> expected.equals(actual.get()), () -> actual.get() + " is not " + expected);
    }
}
