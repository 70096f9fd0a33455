package dev.craftbus.plugin;

import net.md_5.bungee.api.CommandSender;
import net.md_5.bungee.api.plugin.Command;
import net.md_5.bungee.api.plugin.Plugin;

/** The jar as a plugin of BungeeCord. */
public final class BungeePlugin extends Plugin {
    private Supervisor supervisor;

    @Override
    public void onEnable() {
        supervisor =
                InProxy.start(getDataFolder().toPath(), getLogger()::log, port -> BungeePort.inject(getProxy(), port));
        getProxy().getPluginManager().registerCommand(this, new Command("craftbus") {
            @Override
            public boolean hasPermission(CommandSender sender) {
                return sender == getProxy().getConsole();
            }

            @Override
            public void execute(CommandSender sender, String[] words) {
                if (hasPermission(sender)) supervisor.command(String.join(" ", words));
            }
        });
    }

    @Override
    public void onDisable() {
        supervisor.stop();
    }
}
