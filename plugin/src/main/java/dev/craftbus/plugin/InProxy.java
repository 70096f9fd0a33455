package dev.craftbus.plugin;

import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.List;
import java.util.logging.Level;

/** What the plugin does as either proxy starts. */
final class InProxy {
    /** Puts a {@link SharedPort} before the proxy's handling of new connections, and returns the proxy's address. */
    interface Injector {
        InetSocketAddress inject(SharedPort port) throws ReflectiveOperationException;
    }

    private static final String OWN_PORT =
            "Get another port from your host, set listen = \"0.0.0.0:<that port>\" under [link] in craftbus.toml, and"
                    + " type \"craftbus reload\". Until then, only this machine can link";

    private InProxy() {}

    static Supervisor start(Path folder, Log log, Injector injector) {
        var supervisor = new Supervisor(folder, log);
        List<String> arguments = List.of();
        try {
            if (wantsSharing(folder)) {
                InetSocketAddress bound = injector.inject(new SharedPort(supervisor::link));
                String host = bound.getHostString().replaceFirst("%.*", "");
                if (bound.getAddress() != null && bound.getAddress().isAnyLocalAddress()) host = "0.0.0.0";
                String shared = (host.contains(":") ? "[" + host + "]" : host) + ":" + bound.getPort();
                arguments = List.of("--listen", "127.0.0.1:0", "--shared", shared);
                log.at(Level.INFO, "Links share the proxy's port, " + bound.getPort());
            }
        } catch (ReflectiveOperationException | RuntimeException | LinkageError error) {
            log.at(
                    Level.WARNING,
                    "Links cannot share the port of this version of the proxy (" + error + "). " + OWN_PORT);
        }
        supervisor.start(arguments);
        return supervisor;
    }

    private static boolean wantsSharing(Path folder) {
        try {
            return Settings.read(folder).sharePort();
        } catch (CannotStart reportedBySupervisor) {
            return true;
        }
    }
}
