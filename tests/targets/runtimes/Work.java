// usage: java Work keep|churn|native EXTENSION
import java.util.ArrayList;

public class Work {
    static final ArrayList<byte[]> kept = new ArrayList<>();
    static final byte[][] recent = new byte[64][];

    static native void loseBlock();

    static void step(String mode) {
        for (int index = 0; index < 10; index++) {
            recent[index] = new byte[1000];
            if (mode.equals("keep")) kept.add(recent[index]);
        }
        if (mode.equals("native")) loseBlock();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[1]);
        System.out.println("ready");
        while (true) {
            step(arguments[0]);
            Thread.sleep(1);
        }
    }
}
