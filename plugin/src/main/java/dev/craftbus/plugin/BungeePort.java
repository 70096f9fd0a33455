package dev.craftbus.plugin;

import io.netty.channel.Channel;
import java.net.InetSocketAddress;
import net.md_5.bungee.api.ProxyServer;
import net.md_5.bungee.protocol.channel.BungeeChannelInitializer;
import net.md_5.bungee.protocol.channel.ChannelAcceptor;

/** Shares BungeeCord's port. This is a class of its own, since builds from before February 2025 cannot load it. */
final class BungeePort implements ChannelAcceptor {
    private final ProxyServer proxy;
    private final SharedPort port;
    private final ChannelAcceptor original;

    private BungeePort(ProxyServer proxy, SharedPort port) {
        this.proxy = proxy;
        this.port = port;
        original = proxy.unsafe().getFrontendChannelInitializer().getChannelAcceptor();
    }

    /** The API marks the whole config as deprecated, and has no other way to the listeners. */
    @SuppressWarnings("deprecation")
    static InetSocketAddress inject(ProxyServer proxy, SharedPort port) {
        InetSocketAddress bound = proxy.getConfig().getListeners().stream()
                .map(listener -> listener.getSocketAddress())
                .filter(InetSocketAddress.class::isInstance)
                .map(InetSocketAddress.class::cast)
                .findFirst()
                .orElseThrow(() -> new IllegalStateException("it has no TCP listener"));
        proxy.unsafe().setFrontendChannelInitializer(BungeeChannelInitializer.create(new BungeePort(proxy, port)));
        return bound;
    }

    @Override
    public boolean accept(Channel connection) {
        if (proxy.unsafe().getFrontendChannelInitializer().getChannelAcceptor() == this) {
            port.sortBeforeSetUp(connection, player -> {
                if (!original.accept(player)) player.close();
            });
            return true;
        }
        // Another plugin has wrapped this one, and expects the proxy's handlers to be there when this returns.
        boolean isAccepted = original.accept(connection);
        if (isAccepted) port.sortAfterSetUp(connection);
        return isAccepted;
    }
}
