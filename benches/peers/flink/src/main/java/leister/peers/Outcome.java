package leister.peers;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/** What the tasks hand back to the main thread. Sharing memory spares Flink the cost of a sink. */
final class Outcome {
    record Row(String word, long count) {}

    static final Comparator<Row> MOST_FREQUENT_FIRST =
            Comparator.comparingLong(Row::count).reversed().thenComparing(Row::word);

    private static volatile Outcome current;

    private final List<Row> rows = new ArrayList<>();
    private final Set<Long> completedCheckpoints = new HashSet<>();

    static Outcome reset() {
        current = new Outcome();
        return current;
    }

    static Outcome current() {
        return current;
    }

    synchronized void addRows(Collection<Row> more) {
        rows.addAll(more);
    }

    synchronized void addCheckpoint(long id) {
        completedCheckpoints.add(id);
    }

    synchronized int checkpoints() {
        return completedCheckpoints.size();
    }

    /** The most frequent words, as {@code leister wordcount} prints them. */
    synchronized String table(int top) {
        return rows.stream()
                .sorted(MOST_FREQUENT_FIRST)
                .limit(top)
                .map(row -> row.word() + "\t" + row.count() + "\n")
                .collect(Collectors.joining());
    }
}
