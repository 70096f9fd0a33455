import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.logging.Logger;

/** As much of Paper as the plugin in docs/java.md uses. A player joins, picks a hat, and joins again. */
public final class MockPaper {
    private final BlockingQueue<Runnable> tasks = new LinkedBlockingQueue<>();
    private final List<Player> online = new ArrayList<>();

    public static void main(String[] args) throws InterruptedException {
        var alex = new Player(UUID.randomUUID(), new ArrayList<>());
        Database.ROWS.put(alex.getUniqueId().toString(), "crown");
        var plugin = new Hats();
        MockPaper server = plugin.getServer();
        plugin.onEnable();
        server.online.add(alex);
        plugin.onJoin(new PlayerJoinEvent(alex));
        server.tickUntilRead(alex, "crown");
        plugin.pick(alex, "dragon");
        server.tickUntilRead(alex, "dragon");
        plugin.onQuit(new PlayerQuitEvent(alex));
        plugin.onJoin(new PlayerJoinEvent(alex));
        server.tickUntilRead(alex, "dragon");
        plugin.onDisable();
        server.tasks.forEach(Runnable::run);
        System.out.println("The player read " + alex.chat());
    }

    private void tickUntilRead(Player player, String hat) throws InterruptedException {
        List<String> chat = player.chat();
        int before = chat.size();
        while (chat.size() == before || !chat.get(chat.size() - 1).endsWith(hat)) tasks.take().run();
    }

    MockPaper getPluginManager() {
        return this;
    }

    MockPaper getScheduler() {
        return this;
    }

    /** {@code main} calls the listener itself. */
    void registerEvents(Listener listener, JavaPlugin plugin) {}

    void runTask(JavaPlugin plugin, Runnable task) {
        tasks.add(task);
    }

    List<Player> getOnlinePlayers() {
        return online;
    }

    Player getPlayer(UUID id) {
        return online.stream().filter(player -> player.getUniqueId().equals(id)).findAny().orElse(null);
    }
}

abstract class JavaPlugin {
    private final MockPaper server = new MockPaper();

    public abstract void onEnable();

    public abstract void onDisable();

    MockPaper getServer() {
        return server;
    }

    Logger getLogger() {
        return Logger.getLogger("Hats");
    }

    boolean isEnabled() {
        return true;
    }
}

interface Listener {}

@interface EventHandler {}

record Player(UUID getUniqueId, List<String> chat) {
    void sendMessage(String text) {
        chat.add(text);
    }
}

record PlayerJoinEvent(Player getPlayer) {}

record PlayerQuitEvent(Player getPlayer) {}

final class Database {
    static final Map<String, String> ROWS = new ConcurrentHashMap<>();

    Map<String, String> readAll(List<String> uuids) {
        return Map.copyOf(ROWS);
    }

    void write(String uuid, String hat) {
        ROWS.put(uuid, hat);
    }
}
