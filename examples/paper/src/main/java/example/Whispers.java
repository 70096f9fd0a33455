package example;

import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.PlayerDirectory;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import net.kyori.adventure.text.Component;
import org.bukkit.command.CommandSender;
import org.bukkit.entity.Player;
import org.bukkit.event.EventHandler;
import org.bukkit.event.Listener;
import org.bukkit.event.player.PlayerJoinEvent;
import org.bukkit.event.player.PlayerQuitEvent;
import org.bukkit.plugin.java.JavaPlugin;

/** A private message to a player on any server. Paper lets every thread send a player a message. */
final class Whispers implements Listener {
    private final Map<UUID, Runnable> listed = new ConcurrentHashMap<>();
    private final JavaPlugin plugin;
    private final PlayerDirectory players;

    Whispers(JavaPlugin plugin, MessageBus bus, PlayerDirectory players) {
        this.plugin = plugin;
        this.players = players;
        bus.respond("whisper", this::deliver);
    }

    @EventHandler
    public void onJoin(PlayerJoinEvent event) {
        enter(event.getPlayer());
    }

    @EventHandler
    public void onQuit(PlayerQuitEvent event) {
        Runnable remove = listed.remove(event.getPlayer().getUniqueId());
        if (remove != null) remove.run();
    }

    void enter(Player player) {
        listed.put(player.getUniqueId(), players.add(player.getUniqueId(), player.getName()));
    }

    boolean whisper(CommandSender sender, String[] words) {
        if (words.length < 2) return false;
        String text = String.join(" ", List.of(words).subList(1, words.length));
        players.find(words[0])
                .ifPresentOrElse(
                        to -> send(sender, to, text),
                        () -> sender.sendMessage(Component.text(words[0] + " is not online")));
        return true;
    }

    private void send(CommandSender sender, PlayerDirectory.Player to, String text) {
        String payload = to.uniqueId() + " " + sender.getName() + " whispers: " + text;
        players.request(to.uuid(), "whisper", payload).whenComplete((reply, error) -> {
            String outcome = "delivered".equals(reply) ? "You whisper to " : "Could not whisper to ";
            sender.sendMessage(Component.text(outcome + to.name() + ": " + text));
        });
    }

    private String deliver(Message whisper) {
        String[] parts = whisper.payload().split(" ", 2);
        Player player = plugin.getServer().getPlayer(UUID.fromString(parts[0]));
        if (player == null) return "gone";
        player.sendMessage(Component.text(parts[1]));
        return "delivered";
    }
}
