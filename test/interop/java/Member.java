import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.craftbus.CraftbusException;
import dev.craftbus.Gap;
import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.PlayerDirectory;
import dev.craftbus.RelayLink;
import dev.craftbus.SyncedCache;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** Any number of Java members, behind the commands of test/support/driven.ts, as lines of JSON. */
public class Member {
    private static final Gson GSON = new GsonBuilder().serializeNulls().create();
    private static final Map<Integer, Member> MEMBERS = new HashMap<>();
    private static final Map<Level, String> LEVELS =
            Map.of(Level.SEVERE, "error", Level.WARNING, "warn", Level.INFO, "info");

    /** What came from one origin, which publishes the numbers from 0. */
    private static final class Tally {
        private final BitSet seen = new BitSet();
        private int received;
        private int repeats;
        private int outOfOrder;

        void add(int number) {
            received++;
            if (seen.get(number)) repeats++;
            else if (number < seen.length()) outOfOrder++;
            seen.set(number);
        }

        Map<String, Integer> report() {
            int missing = seen.length() - (received - repeats);
            return Map.of("received", received, "repeats", repeats, "outOfOrder", outOfOrder, "missing", missing);
        }
    }

    private final int number;
    private final MessageBus bus;
    private final Map<String, Runnable> responders = new HashMap<>();
    private final Map<String, Tally> tallies = new HashMap<>();
    private final AtomicInteger gaps = new AtomicInteger();
    private SyncedCache<String> cache;
    private Path rows;
    private PlayerDirectory players;
    private final Map<String, Runnable> quits = new HashMap<>();

    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        System.out.println("started");
        for (String line; (line = input.readLine()) != null; ) {
            JsonObject command = JsonParser.parseString(line).getAsJsonObject();
            int call = command.get("call").getAsInt();
            start(command).whenComplete((value, error) -> print(outcome(call, value, error)));
        }
        System.exit(0);
    }

    private static CompletableFuture<?> start(JsonObject command) {
        int number = command.get("member").getAsInt();
        String name = command.get("name").getAsString();
        JsonArray args = command.getAsJsonArray("args");
        try {
            Object result = name.equals("open")
                    ? MEMBERS.put(number, new Member(number, args.get(0).getAsJsonObject()))
                    : MEMBERS.get(number).run(name, args);
            return result instanceof CompletableFuture<?> later ? later : CompletableFuture.completedFuture(result);
        } catch (Exception error) {
            return CompletableFuture.failedFuture(error);
        }
    }

    private static Map<String, Object> outcome(int call, Object value, Throwable error) {
        if (error == null) return value == null ? Map.of("call", call) : Map.of("call", call, "value", value);
        Throwable cause = error instanceof CompletionException ? error.getCause() : error;
        var failure = new HashMap<String, Object>(Map.of("call", call, "message", String.valueOf(cause.getMessage())));
        failure.put(
                "code",
                cause instanceof CraftbusException known
                        ? known.code()
                        : cause.getClass().getName());
        if (cause instanceof CraftbusException known && known.provisional()) failure.put("provisional", true);
        return failure;
    }

    /** In ASCII, since no charset can carry half of a surrogate pair. */
    private static void print(Map<String, Object> fields) {
        var line = new StringBuilder();
        for (char unit : GSON.toJson(fields).toCharArray()) {
            if (unit < 0x7f) line.append(unit);
            else line.append("\\u").append(Integer.toHexString(0x10000 | unit), 1, 5);
        }
        System.out.println(line);
    }

    private Member(int number, JsonObject options) throws Exception {
        this.number = number;
        RelayLink link = RelayLink.to(
                options.get("urls").getAsString(), options.get("token").getAsString());
        if (options.has("ca")) link = link.trusting(Path.of(options.get("ca").getAsString()));
        var builder = MessageBus.builder(
                link, options.get("channel").getAsString(), options.get("id").getAsString());
        if (options.has("track")) builder.track(options.get("track").getAsBoolean());
        bus = builder.logger(logger()).build();
        bus.subscribe("t", message -> event("t from " + message.origin() + ": " + message.payload()));
        bus.subscribe("n", this::count);
        bus.onReady(() -> event("ready"));
        bus.onJoin(id -> event("join " + id));
        bus.onLeave(id -> event("leave " + id));
        bus.onGap(gap -> gaps.incrementAndGet());
        bus.onGap(gap -> event(describe(gap)));
    }

    private Object run(String name, JsonArray args) throws Exception {
        String[] text = GSON.fromJson(args, String[].class);
        switch (name) {
            case "register":
                return bus.register();
            case "unregister":
                if (cache != null) cache.close();
                if (players != null) players.close();
                return CompletableFuture.runAsync(bus::unregister, Member::runUntilItWaits);
            case "connected":
                return bus.connected();
            case "members":
                return bus.members();
            case "publish":
                return bus.publish(text[0], text[1]);
            case "publishMany":
                int width = text.length > 3 ? Integer.parseInt(text[3]) : 0;
                return publishMany(text[0], Long.parseLong(text[1]), Integer.parseInt(text[2]), width);
            case "tally":
                return tally();
            case "send":
                return bus.send(text[0], text[1], text[2]);
            case "request":
                return bus.request(text[0], text[1], text[2], timeout(text, 3));
            case "requestAll":
                return bus.requestAll(text[0], text[1], timeout(text, 2))
                        .thenApply(all -> Map.of("replies", all.replies(), "missing", all.missing()));
            case "respond":
                responders.put(text[0], bus.respond(text[0], request -> answer(text[1], request)));
                return null;
            case "stopResponding":
                responders.get(text[0]).run();
                return null;
            case "subscribeAndThrow":
                bus.subscribe(text[0], message -> answer("throw", message));
                return null;
            case "cache":
                rows = Path.of(text[0]);
                cache = SyncedCache.<String>builder(bus, "changed")
                        .load(key -> Files.readString(rowFile(key)))
                        .maxAge(Duration.ZERO)
                        .build();
                return null;
            case "pin":
                cache.pin(text[0]);
                return null;
            case "peek":
                return cache.peek(text[0])
                        .map(held -> Map.of("value", held.value(), "stale", held.stale()))
                        .orElse(null);
            case "update":
                return cache.update(text[0], () -> Files.writeString(rowFile(text[0]), text[1]));
            case "announceAll":
                cache.announceAll();
                return null;
            case "directory":
                players = new PlayerDirectory(bus);
                players.onJoin(player -> event(player.name() + " joins " + player.serverId()));
                players.onMove(move -> event(
                        move.player().name() + " moves to " + move.player().serverId()));
                players.onLeave(player -> event(player.name() + " leaves " + player.serverId()));
                return null;
            case "addPlayers":
                for (String player : text) quits.put(player, players.add("uuid-of-" + player, player));
                return null;
            case "removePlayer":
                quits.remove(text[0]).run();
                return null;
            case "setData":
                for (String player : quits.keySet()) players.setData("uuid-of-" + player, text[0]);
                return null;
            case "players":
                return players.list();
            case "askPlayer":
                return players.request(text[0], text[1], text[2], timeout(text, 3));
            case "closeDirectory":
                players.close();
                return null;
            default:
                throw new IllegalArgumentException(name);
        }
    }

    /** The relay that it waits for may be waiting for the next command, which must not overtake it. */
    private static void runUntilItWaits(Runnable task) {
        var thread = new Thread(task);
        thread.start();
        while (thread.isAlive() && thread.getState() != Thread.State.TIMED_WAITING) Thread.yield();
    }

    private int publishMany(String type, long first, int count, int width) {
        for (int taken = 0; taken < count; taken++) {
            String digits = Long.toString(first + taken);
            if (!bus.publish(type, "0".repeat(Math.max(0, width - digits.length())) + digits)) return taken;
        }
        return count;
    }

    private synchronized void count(Message message) {
        tallies.computeIfAbsent(message.origin(), origin -> new Tally()).add(Integer.parseInt(message.payload()));
    }

    private synchronized Map<String, Object> tally() {
        var from = new HashMap<String, Object>();
        tallies.forEach((origin, tally) -> from.put(origin, tally.report()));
        return Map.of("gaps", gaps.get(), "from", from);
    }

    private Path rowFile(String key) {
        return rows.resolve(HexFormat.of().formatHex(key.getBytes(StandardCharsets.UTF_8)));
    }

    private static Duration timeout(String[] args, int at) {
        return Duration.ofMillis(args.length > at ? Long.parseLong(args[at]) : 60_000);
    }

    private String answer(String how, Message request) {
        return switch (how) {
            case "echo" -> request.origin() + ":" + request.payload();
            case "record" -> {
                event("ran " + request.payload());
                yield "";
            }
            case "large" -> "x".repeat(30_000);
            default -> throw new IllegalStateException("no such player");
        };
    }

    private static String describe(Gap gap) {
        return "gap "
                + gap.reason().name().toLowerCase(Locale.ROOT).replace('_', '-')
                + (gap.origin().isEmpty() ? "" : " from " + gap.origin())
                + (gap.type().isEmpty() ? "" : " of " + gap.type());
    }

    private void event(String text) {
        print(Map.of("member", number, "event", text));
    }

    private Logger logger() {
        Logger logger = Logger.getAnonymousLogger();
        logger.setUseParentHandlers(false);
        logger.addHandler(new Handler() {
            @Override
            public void publish(LogRecord record) {
                print(Map.of("member", number, "log", LEVELS.get(record.getLevel()) + ": " + record.getMessage()));
            }

            @Override
            public void flush() {}

            @Override
            public void close() {}
        });
        return logger;
    }
}
