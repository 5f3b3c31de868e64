package leister.peers;

import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.types.LongValue;

import java.util.PriorityQueue;

/** Keeps each word's total in keyed state, and reports only at the end of the input. */
final class Counter extends AbstractStreamOperator<Void>
        implements OneInputStreamOperator<Tuple2<String, Integer>, Void>, BoundedOneInput {
    private static final long serialVersionUID = 1;

    private final ValueStateDescriptor<LongValue> totals =
            new ValueStateDescriptor<>("total", LongValue.class);
    private final int top;
    private transient ValueState<LongValue> total;

    Counter(int top) {
        this.top = top;
    }

    @Override
    public void open() throws Exception {
        super.open();
        total = getPartitionedState(totals);
    }

    @Override
    public void processElement(StreamRecord<Tuple2<String, Integer>> record) throws Exception {
        int partial = record.getValue().f1;
        LongValue known = total.value();
        if (known == null) {
            total.update(new LongValue(partial));
        } else {
            // Saves a second lookup. The heap backend hands out a copy while a snapshot is running.
            known.setValue(known.getValue() + partial);
        }
    }

    @Override
    public void notifyCheckpointComplete(long checkpointId) throws Exception {
        super.notifyCheckpointComplete(checkpointId);
        Outcome.current().addCheckpoint(checkpointId);
    }

    @Override
    public void endInput() throws Exception {
        var leaders = new PriorityQueue<Outcome.Row>(Outcome.MOST_FREQUENT_FIRST.reversed());
        this.<String>getKeyedStateBackend()
                .applyToAllKeys(
                        VoidNamespace.INSTANCE,
                        VoidNamespaceSerializer.INSTANCE,
                        totals,
                        (word, state) -> offer(leaders, word, state.value().getValue()));
        Outcome.current().addRows(leaders);
    }

    private void offer(PriorityQueue<Outcome.Row> leaders, String word, long count) {
        if (leaders.size() < top || count >= leaders.element().count()) {
            leaders.add(new Outcome.Row(word, count));
            if (leaders.size() > top) {
                leaders.remove();
            }
        }
    }
}
