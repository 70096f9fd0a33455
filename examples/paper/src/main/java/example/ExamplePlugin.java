package example;

import dev.craftbus.MessageBus;
import dev.craftbus.PlayerDirectory;
import java.sql.SQLException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.logging.Level;
import org.bukkit.command.Command;
import org.bukkit.command.CommandSender;
import org.bukkit.entity.Player;
import org.bukkit.event.Listener;
import org.bukkit.plugin.java.JavaPlugin;

/** Hats, whispers, coins and inventories that follow a player across a network, and that work on a single server too. */
public class ExamplePlugin extends JavaPlugin {
    /** The newest is first, so the bus and the database are closed last. */
    private final Deque<AutoCloseable> opened = new ArrayDeque<>();

    private Hats hats;
    private Whispers whispers;
    private Wallets wallets;

    @Override
    public void onEnable() {
        saveDefaultConfig();
        Database database = open(new Database(getConfig().getString("database")));
        try {
            database.createTables();
        } catch (SQLException error) {
            throw new IllegalStateException("Cannot make the tables in the database of config.yml", error);
        }
        MessageBus bus = open(
                MessageBus.configuredOrAlone("example:sync").logger(getLogger()).build());
        hats = open(new Hats(this, bus, database));
        PlayerDirectory players = open(new PlayerDirectory(bus));
        whispers = new Whispers(this, bus, players);
        wallets = open(new Wallets(this, bus, database, players));
        Inventories inventories = open(new Inventories(this, bus, database));
        bus.register();

        for (Listener listener : List.of(hats, whispers, wallets, inventories))
            getServer().getPluginManager().registerEvents(listener, this);
        // After a reload, players are already here.
        for (Player player : getServer().getOnlinePlayers()) {
            hats.enter(player);
            whispers.enter(player);
            wallets.enter(player);
            inventories.enter(player);
        }
    }

    @Override
    public void onDisable() {
        while (!opened.isEmpty()) {
            try {
                opened.pop().close();
            } catch (Exception error) {
                getLogger().log(Level.SEVERE, "Something may not have been saved", error);
            }
        }
    }

    /** False shows the command's usage. */
    @Override
    public boolean onCommand(CommandSender sender, Command command, String label, String[] words) {
        if (command.getName().equals("msg")) return whispers.whisper(sender, words);
        if (!(sender instanceof Player player)) return false;
        return command.getName().equals("pay") ? wallets.pay(player, words) : hats.pick(player, words);
    }

    private <T extends AutoCloseable> T open(T part) {
        opened.push(part);
        return part;
    }
}
