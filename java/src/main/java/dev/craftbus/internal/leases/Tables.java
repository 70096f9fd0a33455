package dev.craftbus.internal.leases;

import dev.craftbus.CraftbusException;
import dev.craftbus.internal.base.Log;
import java.sql.SQLException;

/** The tables of leases. docs/players.md describes them, and later releases must read them. */
final class Tables {
    static final String LEASES = "craftbus_leases";
    /** Answers have their own rows, since a slow or frozen transaction may hold the lock on a lease's row. */
    static final String ANSWERS = "craftbus_lease_answers";

    private Tables() {}

    static void create(BorrowedConnection connection) throws SQLException, InterruptedException {
        String text = connection.isSqlite ? "TEXT" : "VARCHAR(255) CHARACTER SET utf8mb4";
        String number = connection.isSqlite ? "INTEGER NOT NULL" : "BIGINT NOT NULL";
        create(connection, LEASES, "owner %s, token %2$s, ticket %2$s".formatted(text, number));
        create(
                connection,
                ANSWERS,
                "saving %1$s, stalled %1$s, knocks %1$s, heard %1$s, token %1$s, check_every %1$s".formatted(number));
        if (connection.isSqlite) for (String statement : MailSchema.forSqlite()) connection.change(statement);
        else createIfMissing(connection, MailSchema.MAIL, MailSchema.forMySql(), "SELECT, INSERT, UPDATE and DELETE");
    }

    private static void create(BorrowedConnection connection, String table, String columns)
            throws InterruptedException {
        String id = connection.isSqlite
                ? "name TEXT NOT NULL, `key` TEXT NOT NULL"
                : "name VARBINARY(64) NOT NULL, `key` VARBINARY(255) NOT NULL";
        String create = "CREATE TABLE IF NOT EXISTS %s (%s, %s, PRIMARY KEY (name, `key`))%s"
                .formatted(table, id, columns, connection.isSqlite ? "" : " ENGINE = InnoDB");
        createIfMissing(connection, table, create, "SELECT, INSERT and UPDATE");
    }

    /** An account that may not create tables can use those that an admin has made. */
    private static void createIfMissing(BorrowedConnection connection, String table, String create, String grants)
            throws InterruptedException {
        try {
            try {
                connection.select("SELECT name FROM " + table + " LIMIT 0", new Object[0], row -> row);
            } catch (SQLException missing) {
                connection.change(create);
            }
        } catch (SQLException cause) {
            String why = "Leases cannot use " + table + ": " + Log.reasonOf(cause)
                    + ". If this account may not make tables, grant it " + grants + " after running: " + create;
            throw (CraftbusException) new CraftbusException(CraftbusException.Code.REFUSED, why).initCause(cause);
        }
    }
}
