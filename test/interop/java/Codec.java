import java.io.*;
import java.util.*;

/**
 * The JDK's own writeUTF, readUTF and isBlank under StoneLib's rules. It answers each line of input with one line.
 * Strings travel as four hex digits for each UTF-16 unit, so that no other codec is involved.
 */
public class Codec {
    static final HexFormat HEX = HexFormat.of();
    static final int LIMIT = 30_000;

    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ", -1);
            System.out.println(
                    switch (words[0]) {
                        case "read" -> read(HEX.parseHex(words[1]));
                        case "invent" -> invent(new Random(Long.parseLong(words[1])));
                        default -> blanks();
                    });
        }
    }

    static String read(byte[] data) {
        try {
            var in = new DataInputStream(new ByteArrayInputStream(data));
            String[] fields = {in.readUTF(), in.readUTF(), in.readUTF()};
            return data.length > LIMIT || fields[0].isBlank() ? "null" : spell(fields);
        } catch (IOException malformed) {
            return "null";
        }
    }

    static String invent(Random random) throws IOException {
        String[] fields = {"t" + text(random, 12), text(random, 12), text(random, random.nextInt(20) == 0 ? 20_000 : 60)
        };
        var bytes = new ByteArrayOutputStream();
        for (String field : fields) new DataOutputStream(bytes).writeUTF(field);
        return spell(fields) + " " + HEX.formatHex(bytes.toByteArray());
    }

    static String text(Random random, int longest) {
        int[] ceilings = {2, 0x80, 0x800, 0x10000};
        var text = new StringBuilder();
        for (int left = random.nextInt(longest); left > 0; left--)
            text.append((char) random.nextInt(ceilings[random.nextInt(4)]));
        return text.toString();
    }

    static String blanks() {
        var found = new StringJoiner(",");
        for (int point = 0; point <= Character.MAX_CODE_POINT; point++) {
            if (Character.toString(point).isBlank()) found.add(String.valueOf(point));
        }
        return found.toString();
    }

    static String spell(String[] fields) {
        var spelled = new StringJoiner(",");
        for (String field : fields) {
            var digits = new StringBuilder();
            for (char unit : field.toCharArray()) digits.append(HEX.toHexDigits(unit));
            spelled.add(digits);
        }
        return spelled.toString();
    }
}
