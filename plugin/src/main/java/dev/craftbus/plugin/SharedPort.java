package dev.craftbus.plugin;

import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.codec.haproxy.HAProxyMessageDecoder;
import java.net.InetSocketAddress;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** Sorts the connections to the proxy's port: those that start with TLS go to the relay, and the rest to the proxy. */
final class SharedPort {
    private final Supplier<InetSocketAddress> relay;
    private final SlowCallers slowCallers = new SlowCallers();

    /** @param relay gives null while the relay is down */
    SharedPort(Supplier<InetSocketAddress> relay) {
        this.relay = relay;
    }

    /** For a connection that the proxy has set up already. A plugin that wraps this one finds the proxy's handlers there. */
    void sortAfterSetUp(Channel connection) {
        if (!(connection instanceof SocketChannel) || !connection.isOpen()) return;
        var sniffer = new Sniffer(this::splice, (context, bytes) -> {
            if (bytes != null) context.fireChannelRead(bytes);
        });
        ChannelHandlerContext header = connection.pipeline().context(HAProxyMessageDecoder.class);
        if (header == null) connection.pipeline().addFirst(sniffer);
        else connection.pipeline().addAfter(header.name(), null, sniffer);
    }

    /** Lets the proxy set up only what is not TLS, so that its throttle does not count links. */
    void sortBeforeSetUp(Channel connection, Consumer<Channel> setUp) {
        if (!(connection instanceof SocketChannel)) {
            setUp.accept(connection);
            return;
        }
        connection.pipeline().addFirst(new Sniffer(this::splice, (context, bytes) -> {
            setUp.accept(connection);
            // With the PROXY protocol, the first bytes were only its header, and TLS may follow.
            if (connection.pipeline().get(HAProxyMessageDecoder.class) != null) sortAfterSetUp(connection);
            if (connection.isActive())
                connection.pipeline().fireChannelRegistered().fireChannelActive();
            if (bytes == null) return;
            if (connection.isActive()) connection.pipeline().fireChannelRead(bytes);
            else bytes.release();
        }));
    }

    private void splice(Channel caller, String address) {
        Splice.open(caller, address, relay.get(), slowCallers);
    }
}
