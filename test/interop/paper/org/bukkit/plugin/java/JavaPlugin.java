package org.bukkit.plugin.java;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.logging.Logger;
import org.bukkit.Server;
import org.bukkit.command.Command;
import org.bukkit.command.CommandSender;
import org.yaml.snakeyaml.Yaml;

public abstract class JavaPlugin {
    public record Config(Map<String, String> values) {
        public String getString(String key) {
            return values.get(key);
        }
    }

    private final Server server = new Server();
    private final Path config = Path.of("plugins/CraftbusExample/config.yml");

    public abstract void onEnable();

    public abstract void onDisable();

    public abstract boolean onCommand(CommandSender sender, Command command, String label, String[] words);

    public Server getServer() {
        return server;
    }

    public Logger getLogger() {
        return Logger.getLogger("CraftbusExample");
    }

    public void saveDefaultConfig() {
        try (var defaults = getClass().getResourceAsStream("/config.yml")) {
            Files.createDirectories(config.getParent());
            if (Files.notExists(config)) Files.copy(defaults, config);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public Config getConfig() {
        try {
            return new Config(new Yaml().load(Files.readString(config)));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
