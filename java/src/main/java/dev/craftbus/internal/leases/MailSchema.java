package dev.craftbus.internal.leases;

import java.util.List;

/**
 * The table of mail. docs/mail.md describes it, and later releases must read it. Stores insert keys in any spelling, so the
 * database itself works out {@code lease_key}, by the rules of {@link Texts#rowKeyOf}.
 */
final class MailSchema {
    static final String MAIL = "craftbus_mail";
    /** It gives a key's waiting letters in order, and the oldest of the done letters. */
    static final String BY_STATE = "craftbus_mail_by_state";

    private static final String CHECKS = """
            CONSTRAINT craftbus_mail_needs_key_and_id CHECK (LENGTH(`key`) > 0 AND LENGTH(id) > 0), \
            CONSTRAINT craftbus_mail_payload_too_large CHECK (LENGTH(%s) <= %s)""";
    private static final String SQLITE_KEY = """
            lower(CASE WHEN length(%1$s) = 32 AND %1$s NOT GLOB '*[^0-9a-fA-F]*' THEN substr(%1$s, 1, 8) || '-' || \
            substr(%1$s, 9, 4) || '-' || substr(%1$s, 13, 4) || '-' || substr(%1$s, 17, 4) || '-' || substr(%1$s, 21) \
            ELSE %1$s END)""";

    private MailSchema() {}

    static String forMySql() {
        String key = """
                IF(LENGTH(`key`) = 32 AND `key` REGEXP '[0-9a-fA-F]{32}', \
                INSERT(INSERT(INSERT(INSERT(`key`, 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'), `key`)""";
        // MySQL's LOWER would change letters outside ASCII too.
        for (char letter = 'A'; letter <= 'Z'; letter++)
            key = "REPLACE(" + key + ",'" + letter + "','" + Character.toLowerCase(letter) + "')";
        String text = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL";
        return """
                CREATE TABLE IF NOT EXISTS craftbus_mail (seq BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY, \
                name VARBINARY(64) NOT NULL, `key` VARCHAR(255) %1$s, id VARBINARY(255) NOT NULL, payload MEDIUMTEXT %1$s, \
                posted_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, done_at DATETIME, \
                lease_key VARBINARY(255) AS (%2$s) STORED, \
                UNIQUE craftbus_mail_by_id (name, lease_key, id), INDEX %3$s (done_at, name, lease_key, seq), \
                %4$s) ENGINE = InnoDB""".formatted(text, key, BY_STATE, checks("payload"));
    }

    /** Triggers stand in for a generated column, with which the SQLite of an old Minecraft server could not open the file. */
    static List<String> forSqlite() {
        String setKey = "craftbus_mail SET lease_key = " + SQLITE_KEY.formatted("`key`");
        return List.of(
                """
                CREATE TABLE IF NOT EXISTS craftbus_mail (seq INTEGER PRIMARY KEY AUTOINCREMENT, \
                name TEXT NOT NULL, `key` TEXT NOT NULL, id TEXT NOT NULL, payload TEXT NOT NULL, \
                posted_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, done_at TEXT, lease_key TEXT, \
                UNIQUE (name, lease_key, id), %s)""".formatted(checks("CAST(payload AS BLOB)")),
                "CREATE INDEX IF NOT EXISTS " + BY_STATE + " ON craftbus_mail (done_at, name, lease_key, seq)",
                """
                CREATE TRIGGER IF NOT EXISTS craftbus_mail_repeat BEFORE INSERT ON craftbus_mail BEGIN \
                SELECT RAISE(IGNORE) FROM craftbus_mail WHERE name = NEW.name AND lease_key = %s AND id = NEW.id; END""".formatted(SQLITE_KEY.formatted("NEW.`key`")),
                """
                CREATE TRIGGER IF NOT EXISTS craftbus_mail_key AFTER INSERT ON craftbus_mail BEGIN \
                UPDATE %s WHERE seq = NEW.seq; END""".formatted(setKey),
                // For letters that came between the table and its triggers.
                "UPDATE OR IGNORE " + setKey + " WHERE done_at IS NULL AND lease_key IS NULL");
    }

    private static String checks(String payloadBytes) {
        return CHECKS.formatted(payloadBytes, Outgoing.MAX_PAYLOAD_BYTES);
    }
}
