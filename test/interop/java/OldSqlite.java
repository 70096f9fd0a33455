import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;

/** Runs statements on an SQLite file through the driver on the class path, and prints each one's count of rows. */
public class OldSqlite {
    public static void main(String[] args) throws Exception {
        Class.forName("org.sqlite.JDBC");
        try (Connection connection = DriverManager.getConnection("jdbc:sqlite:" + args[0])) {
            for (int i = 1; i < args.length; i++) {
                try (PreparedStatement statement = connection.prepareStatement(args[i])) {
                    System.out.println(statement.executeUpdate());
                }
            }
        }
    }
}
