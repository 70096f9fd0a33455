package example;

import dev.craftbus.Lease;
import dev.craftbus.Leases;
import dev.craftbus.MessageBus;
import dev.craftbus.PlayerDirectory;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import net.kyori.adventure.text.Component;
import org.bukkit.entity.Player;
import org.bukkit.plugin.java.JavaPlugin;

/** Coins that a store can sell and players can pay each other, on any server. Each letter's payload is a number of coins. */
final class Wallets extends Visits<Long> {
    private final Map<UUID, Lease<Long>> wallets = new ConcurrentHashMap<>();
    private final PlayerDirectory players;

    Wallets(JavaPlugin plugin, MessageBus bus, Database database, PlayerDirectory players) {
        super(
                plugin,
                "coins",
                Leases.<Long>builder(bus, database.pool(), "example-coins")
                        .load(Database::readCoins)
                        .save(Database::writeCoins));
        this.players = players;
    }

    @Override
    void play(Player player, Lease<Long> wallet, Executor thread) {
        // Letters, commands and hand-overs then share the player's thread.
        wallet.source(thread, last -> wallet.value());
        wallet.receive(letter -> {
            wallet.value(Math.addExact(wallet.value(), Long.parseLong(letter.payload())));
            player.sendMessage(Component.text("You get " + letter.payload() + " coins, and have " + wallet.value()));
            return true;
        });
        wallets.put(player.getUniqueId(), wallet);
        wallet.ended().thenRun(() -> wallets.remove(player.getUniqueId(), wallet));
    }

    boolean pay(Player payer, String[] words) {
        if (words.length != 2 || !words[1].matches("[1-9][0-9]{0,17}")) return false;
        payer.sendMessage(Component.text(pay(wallets.get(payer.getUniqueId()), words[0], Long.parseLong(words[1]))));
        return true;
    }

    private String pay(Lease<Long> wallet, String name, long coins) {
        PlayerDirectory.Player receiver = players.find(name).orElse(null);
        if (receiver == null) return name + " is not online";
        if (wallet == null || !wallet.held()) return "Your coins are still on their way";
        if (wallet.value() < coins) return "You have only " + wallet.value() + " coins";
        wallet.post(receiver.uuid(), String.valueOf(coins));
        wallet.value(wallet.value() - coins);
        wallet.save();
        return "You pay " + receiver.name() + " " + coins + " coins, and have " + wallet.value();
    }
}
