import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Timestamp;
import java.util.ArrayList;
import java.util.List;

/** Prints what PostgreSQL's JDBC driver gets from the job at a URL. */
public final class JdbcClient {
    private JdbcClient() {}

    private static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (String column : columns) {
                values.add(String.valueOf(rows.getObject(column)));
            }
            System.out.println(String.join("|", values));
        }
    }

    public static void main(String[] args) throws SQLException {
        try (Connection job = DriverManager.getConnection(args[0])) {
            DatabaseMetaData catalog = job.getMetaData();
            String[] kinds = {"TABLE", "VIEW"};
            print(catalog.getTables(null, "public", "%", kinds), "TABLE_NAME", "TABLE_TYPE");
            print(catalog.getColumns(null, null, "totals", "%"), "COLUMN_NAME", "TYPE_NAME");
            print(catalog.getSchemas(), "TABLE_SCHEM");
            print(catalog.getPrimaryKeys(null, null, "totals"), "COLUMN_NAME");

            job.setAutoCommit(false);
            job.setReadOnly(true);
            job.setTransactionIsolation(job.getTransactionIsolation());
            PreparedStatement query =
                    job.prepareStatement(
                            "SELECT * FROM totals WHERE item = ? AND n > ? AND total > ?"
                                    + " AND last > ? AND CAST(last AS DATE) = ?");
            // From its fifth run, the driver keeps the statement and takes binary results.
            for (int run = 0; run < 7; run++) {
                query.setString(1, "tea");
                query.setInt(2, 1);
                query.setBigDecimal(3, new BigDecimal("10002.49"));
                query.setTimestamp(4, Timestamp.valueOf("2026-03-01 14:00:00"));
                query.setDate(5, Date.valueOf("2026-03-01"));
                print(query.executeQuery(), "item", "n", "total", "last");
            }
            PreparedStatement all = job.prepareStatement("SELECT item FROM totals ORDER BY 1");
            all.setFetchSize(1);
            print(all.executeQuery(), "item");
            try {
                job.createStatement().executeUpdate("DELETE FROM totals");
            } catch (SQLException refusal) {
                System.out.println(refusal.getSQLState());
            }
            job.rollback();
            System.out.println(job.isValid(0));
        }
    }
}
