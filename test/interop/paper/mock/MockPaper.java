package mock;

import com.google.gson.Gson;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.stream.Stream;
import org.bukkit.Server;
import org.bukkit.command.Command;
import org.bukkit.entity.Player;
import org.bukkit.inventory.Inventory;
import org.bukkit.inventory.ItemStack;
import org.bukkit.plugin.java.JavaPlugin;
import org.yaml.snakeyaml.Yaml;

/**
 * Runs the plugin on its class path, on as much of Paper's API as examples/paper uses. Each line of input is a player's
 * name and what they do, and is answered with a line of JSON that shows that player.
 */
public final class MockPaper {
    /** Each name's latest visit, which may have ended. */
    private final Map<String, Player> latest = new HashMap<>();

    private final JavaPlugin plugin;
    private final Server server;
    private Player.File backup;

    private MockPaper(JavaPlugin plugin) {
        this.plugin = plugin;
        server = plugin.getServer();
    }

    public static void main(String[] args) throws ReflectiveOperationException {
        Map<String, String> about = new Yaml().load(MockPaper.class.getResourceAsStream("/plugin.yml"));
        var paper = new MockPaper(
                (JavaPlugin) Class.forName(about.get("main")).getConstructor().newInstance());
        try {
            paper.plugin.onEnable();
            System.out.println("enabled");
            for (var lines = new Scanner(System.in); lines.hasNextLine(); )
                System.out.println(
                        new Gson().toJson(paper.answer(lines.nextLine().split(" "))));
        } catch (RuntimeException error) {
            error.printStackTrace();
        }
        paper.stop();
        System.exit(0);
    }

    /** Paper disables its plugins before it kicks the players. */
    private void stop() {
        server.isStopped = true;
        server.getOnlinePlayers().forEach(player -> player.getScheduler().retire());
        plugin.onDisable();
        server.getOnlinePlayers().forEach(Player::quit);
    }

    private Map<String, Object> answer(String[] words) {
        Player player = words[1].equals("joins") ? new Player(server, words[0]) : latest.get(words[0]);
        latest.put(words[0], player);
        return player.getScheduler().call(() -> {
            act(player, words[1], Arrays.copyOfRange(words, 2, words.length));
            return Map.of(
                    "items",
                    namesIn(player.getInventory()),
                    "grid",
                    namesIn(player.getOpenInventory().getTopInventory()),
                    "cursor",
                    player.getItemOnCursor().name,
                    "isLent",
                    !player.getPersistentDataContainer().keys().isEmpty(),
                    "listName",
                    player.listName(),
                    "chat",
                    player.chat,
                    "ground",
                    server.ground,
                    "kicks",
                    server.kicks);
        });
    }

    private void act(Player player, String verb, String[] words) {
        Inventory inventory = player.getInventory();
        switch (verb) {
            case "joins" -> player.join();
            case "quits" -> player.quit();
            case "finds" -> Stream.of(words).map(ItemStack::new).forEach(inventory::addItem);
            case "holds" -> player.setItemOnCursor(takeFirst(inventory));
            // As the recipe book does, with no event that the plugin hears.
            case "crafts" -> player.getOpenInventory().getTopInventory().addItem(takeFirst(inventory));
            case "opens" -> player.openChest();
            case "waits" -> player.getScheduler().pass(Long.parseLong(words[0]));
            case "saves" -> player.saveData();
            case "is-backed-up" -> {
                player.saveData();
                backup = server.files.get(player.getName());
            }
            case "is-rolled-back" -> server.files.put(player.getName(), backup);
            case "looks" -> {}
            default -> {
                if (!plugin.onCommand(player, new Command(verb.substring(1)), verb, words)) player.chat.add("usage");
            }
        }
    }

    private static ItemStack takeFirst(Inventory inventory) {
        ItemStack item = inventory.items().get(0);
        inventory.setItem(Arrays.asList(inventory.getContents()).indexOf(item), null);
        return item;
    }

    private static List<String> namesIn(Inventory inventory) {
        return inventory.items().stream().map(item -> item.name).toList();
    }
}
