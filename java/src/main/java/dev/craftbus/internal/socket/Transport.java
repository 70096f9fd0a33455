package dev.craftbus.internal.socket;

import java.net.URI;
import java.util.List;
import java.util.function.Function;

/**
 * The relays that a bus dials, and how it opens a socket to one.
 *
 * @param hasOthers false if no other member can ever be on the bus
 */
public record Transport(List<URI> urls, Function<RelaySocket.Dial, RelaySocket> sockets, boolean hasOthers) {
    public RelaySocket open(RelaySocket.Dial dial) {
        return sockets.apply(dial);
    }
}
