package leister.peers;

import java.util.Arrays;
import java.util.function.ObjIntConsumer;

/** Counts slices of a character buffer. Unlike a HashMap, it needs no String to find a word. */
final class WordTable {
    // A slot is four adjacent ints, so that a probe touches one cache line.
    private static final int HASH = 0;
    private static final int START = 1;
    private static final int LENGTH = 2;
    private static final int COUNT = 3;
    private static final int SLOT_INTS = 4;
    private static final int MAX_WORDS = 1 << 22;

    private int slotBits = 16;
    private int[] slots = new int[SLOT_INTS << slotBits];
    private char[] letters = new char[1 << 16];
    private int lettersUsed;
    private int size;

    void add(char[] text, int start, int end) {
        int hash = 0;
        for (int i = start; i < end; i++) {
            hash = (hash + text[i]) * 0x9e3779b1;
        }
        int slot = firstSlot(hash);
        while (slots[slot + COUNT] != 0) {
            if (slots[slot + HASH] == hash && holds(slot, text, start, end)) {
                slots[slot + COUNT]++;
                return;
            }
            slot = nextSlot(slot);
        }
        insert(slot, hash, text, start, end - start);
        if (size > (1 << slotBits) / 4 * 3) {
            grow();
        }
    }

    boolean isFull() {
        return size >= MAX_WORDS;
    }

    void drain(ObjIntConsumer<String> receiver) {
        for (int slot = 0; slot < slots.length; slot += SLOT_INTS) {
            if (slots[slot + COUNT] != 0) {
                String word = new String(letters, slots[slot + START], slots[slot + LENGTH]);
                receiver.accept(word, slots[slot + COUNT]);
            }
        }
        Arrays.fill(slots, 0);
        lettersUsed = 0;
        size = 0;
    }

    private int firstSlot(int hash) {
        return (hash >>> (Integer.SIZE - slotBits)) * SLOT_INTS;
    }

    private int nextSlot(int slot) {
        return (slot + SLOT_INTS) & (slots.length - 1);
    }

    private void grow() {
        int[] old = slots;
        slotBits++;
        slots = new int[SLOT_INTS << slotBits];
        for (int from = 0; from < old.length; from += SLOT_INTS) {
            if (old[from + COUNT] != 0) {
                int to = firstSlot(old[from + HASH]);
                while (slots[to + COUNT] != 0) {
                    to = nextSlot(to);
                }
                System.arraycopy(old, from, slots, to, SLOT_INTS);
            }
        }
    }

    private boolean holds(int slot, char[] text, int start, int end) {
        int from = slots[slot + START];
        return Arrays.equals(letters, from, from + slots[slot + LENGTH], text, start, end);
    }

    private void insert(int slot, int hash, char[] text, int start, int length) {
        if (lettersUsed + length > letters.length) {
            letters = Arrays.copyOf(letters, 2 * (lettersUsed + length));
        }
        System.arraycopy(text, start, letters, lettersUsed, length);
        slots[slot + HASH] = hash;
        slots[slot + START] = lettersUsed;
        slots[slot + LENGTH] = length;
        slots[slot + COUNT] = 1;
        lettersUsed += length;
        size++;
    }
}
