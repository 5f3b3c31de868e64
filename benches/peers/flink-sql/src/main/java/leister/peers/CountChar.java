package leister.peers;

import org.apache.flink.table.functions.ScalarFunction;

/** How often a character stands in a text. */
public final class CountChar extends ScalarFunction {
    public long eval(String text, String character) {
        long count = 0;
        for (int at = text.indexOf(character); at >= 0; at = text.indexOf(character, at + 1)) {
            count++;
        }
        return count;
    }
}
