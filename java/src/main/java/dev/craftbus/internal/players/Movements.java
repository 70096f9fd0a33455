package dev.craftbus.internal.players;

import dev.craftbus.PlayerDirectory.Move;
import dev.craftbus.PlayerDirectory.Player;
import dev.craftbus.internal.base.Workers;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;

/** Turns changes in the directory into events. A leave is held back, in case a join on another server makes it a move. */
public final class Movements {
    /** From Minecraft 1.20.2, the old server sees a switch's quit before the new server sees its join. */
    private static final long SWITCH_MS = 3000;

    /** Each quit has its own, so that the timer of an earlier quit does not end a later one. */
    private static final class Leaving {
        final Player player;

        Leaving(Player player) {
            this.player = player;
        }
    }

    private final Map<String, Leaving> leaving = new HashMap<>();
    private final Workers workers;
    private final Consumer<Player> join;
    private final Consumer<Move> move;
    private final Consumer<Player> leave;
    private final Consumer<Player> change;

    public Movements(
            Workers workers,
            Consumer<Player> join,
            Consumer<Move> move,
            Consumer<Player> leave,
            Consumer<Player> change) {
        this.workers = workers;
        this.join = join;
        this.move = move;
        this.leave = leave;
        this.change = change;
    }

    /** Takes a player as they were and as they are. One of the two may be null. */
    public synchronized void changed(Player before, Player after) {
        String id = Claims.idOf((before == null ? after : before).uuid());
        Leaving left = leaving.remove(id);
        Player from = left == null ? before : left.player;
        if (after == null) {
            var quit = new Leaving(before);
            leaving.put(id, quit);
            workers.soon(SWITCH_MS, () -> expire(id, quit));
        } else if (from != null && !from.serverId().equals(after.serverId()))
            move.accept(new Move(after, from.serverId()));
        else if (before == null) {
            if (from != null) leave.accept(from);
            join.accept(after);
        } else if (!before.data().equals(after.data())) change.accept(after);
    }

    private synchronized void expire(String id, Leaving quit) {
        if (leaving.remove(id, quit)) leave.accept(quit.player);
    }
}
