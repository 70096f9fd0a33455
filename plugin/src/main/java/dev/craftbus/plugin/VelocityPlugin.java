package dev.craftbus.plugin;

import com.google.inject.Inject;
import com.velocitypowered.api.command.CommandManager;
import com.velocitypowered.api.command.RawCommand;
import com.velocitypowered.api.event.Subscribe;
import com.velocitypowered.api.event.proxy.ProxyInitializeEvent;
import com.velocitypowered.api.event.proxy.ProxyShutdownEvent;
import com.velocitypowered.api.plugin.annotation.DataDirectory;
import com.velocitypowered.api.proxy.ConsoleCommandSource;
import com.velocitypowered.api.proxy.ProxyServer;
import io.netty.channel.Channel;
import io.netty.channel.ChannelInitializer;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.logging.Logger;

/** The jar as a plugin of Velocity. */
public final class VelocityPlugin {
    private final ProxyServer proxy;
    private final Path folder;
    private Supervisor supervisor;

    @Inject
    public VelocityPlugin(ProxyServer proxy, @DataDirectory Path folder) {
        this.proxy = proxy;
        this.folder = folder;
    }

    @Subscribe
    public void onStart(ProxyInitializeEvent event) {
        supervisor = InProxy.start(folder, Logger.getLogger("craftbus")::log, this::inject);
        CommandManager commands = proxy.getCommandManager();
        commands.register(commands.metaBuilder("craftbus").build(), new RawCommand() {
            @Override
            public boolean hasPermission(Invocation invocation) {
                return invocation.source() instanceof ConsoleCommandSource;
            }

            @Override
            public void execute(Invocation invocation) {
                if (hasPermission(invocation)) supervisor.command(invocation.arguments());
            }
        });
    }

    @Subscribe
    public void onStop(ProxyShutdownEvent event) {
        if (supervisor != null) supervisor.stop();
    }

    /** Velocity has no API for this. ViaVersion and packetevents wrap the same holder. */
    private InetSocketAddress inject(SharedPort port) throws ReflectiveOperationException {
        Field field = proxy.getClass().getDeclaredField("cm");
        field.setAccessible(true);
        Object connections = field.get(proxy);
        Object holder =
                connections.getClass().getMethod("getServerChannelInitializer").invoke(connections);
        var original =
                (ChannelInitializer<?>) holder.getClass().getMethod("get").invoke(holder);
        holder.getClass().getMethod("set", ChannelInitializer.class).invoke(holder, new ChannelInitializer<>() {
            @Override
            protected void initChannel(Channel connection) {
                connection.pipeline().addLast(original);
                port.sortAfterSetUp(connection);
            }
        });
        return proxy.getBoundAddress();
    }
}
