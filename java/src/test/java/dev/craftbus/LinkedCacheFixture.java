package dev.craftbus;

import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;

/** Caches whose members link to one relay. */
abstract class LinkedCacheFixture extends CacheFixture {
    TestRelay relay;

    @BeforeEach
    void startRelay() throws IOException {
        relay = relay("");
    }

    MessageBus member(String serverId) {
        return member(relay.link(), serverId);
    }
}
