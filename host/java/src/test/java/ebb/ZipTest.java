package ebb;

import static ebb.Fixtures.*;
import static org.junit.jupiter.api.Assertions.*;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.Random;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipException;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Finding a stored entry. */
class ZipTest {
    private static final String NAME = "assets/model.onnx";

    @TempDir
    Path folder;

    private static String content(Path zip) throws IOException {
        FileRegion region = FileRegion.ofZipEntry(zip, NAME);
        return new String(Files.readAllBytes(zip), (int) region.offset(), (int) region.length(), "UTF-8");
    }

    private Path plain() throws IOException {
        return zip(folder.resolve("plain.zip"), Files.writeString(folder.resolve("model"), "the model"));
    }

    /** Python can be made to write the records of a huge archive for a small one. */
    private Path zip64() throws Exception {
        String script = """
                import sys, zipfile
                zipfile.ZIP64_LIMIT = 1
                with zipfile.ZipFile(sys.argv[1], "w") as z:
                    z.writestr("first", "other")
                    z.writestr(sys.argv[2], "the model")
                """;
        run(folder, fixture("venv/bin/python"), "-c", script, folder.resolve("wide.zip"), NAME);
        return folder.resolve("wide.zip");
    }

    private Path behindAScript(Path zip) throws IOException {
        Path executable = Files.writeString(folder.resolve("executable"), "#!/bin/sh\n");
        return Files.write(executable, Files.readAllBytes(zip), StandardOpenOption.APPEND);
    }

    @Test
    void findsAnEntryAlsoBehindAScriptAndInZip64() throws Exception {
        for (Path zip : new Path[] {plain(), zip64()}) {
            assertEquals("the model", content(zip));
            assertEquals("the model", content(behindAScript(zip)));
        }
    }

    @Test
    void theLastOfTwoEntriesOfOneNameIsFound() throws Exception {
        String script = """
                import sys, zipfile
                with zipfile.ZipFile(sys.argv[1], "w") as z:
                    z.writestr(sys.argv[2], "an earlier one", zipfile.ZIP_DEFLATED)
                    z.writestr(sys.argv[2], "the model")
                    z.writestr("last", "other")
                """;
        run(folder, fixture("venv/bin/python"), "-c", script, folder.resolve("twice.zip"), NAME);
        assertEquals("the model", content(folder.resolve("twice.zip")));
        try (ZipFile jdk = new ZipFile(folder.resolve("twice.zip").toFile())) {
            assertEquals("the model", new String(jdk.getInputStream(jdk.getEntry(NAME)).readAllBytes(), "UTF-8"));
        }
    }

    /** The plain end record may keep its own values, or leave them to the zip64 one. */
    @Test
    void aZip64EndRecordMayHaveAnExtension() throws Exception {
        String script = """
                import struct, sys
                data = bytearray(open(sys.argv[1], "rb").read())
                record, locator, end = (data.rindex(b"PK" + bytes(kind)) for kind in [(6, 6), (6, 7), (5, 6)])
                if sys.argv[2] == "true":
                    data[end + 8 : end + 20] = bytes([255] * 12)
                size = int(sys.argv[3])
                data[locator:locator] = struct.pack("<HI", 0x4242, size) + bytes(size)
                struct.pack_into("<Q", data, record + 4, 44 + 6 + size)
                open(sys.argv[1], "wb").write(data)
                """;
        for (boolean leavesValues : new boolean[] {false, true}) {
            for (int size : new int[] {0, 100_000}) {
                Path zip = zip64();
                run(folder, fixture("venv/bin/python"), "-c", script, zip, leavesValues, size);
                assertEquals("the model", content(zip));
                assertEquals("the model", content(behindAScript(zip)));
            }
        }
    }

    @Test
    void aNameInUtf8IsFoundWithoutItsFlag() throws Exception {
        String name = "größe.onnx";
        String bytesAsLatin1 = new String(name.getBytes(StandardCharsets.UTF_8), StandardCharsets.ISO_8859_1);
        ZipEntry entry = new ZipEntry(bytesAsLatin1);
        CRC32 checksum = new CRC32();
        checksum.update('x');
        entry.setMethod(ZipEntry.STORED);
        entry.setSize(1);
        entry.setCrc(checksum.getValue());
        Path zip = folder.resolve("unflagged.zip");
        try (ZipOutputStream out = new ZipOutputStream(Files.newOutputStream(zip), StandardCharsets.ISO_8859_1)) {
            out.putNextEntry(entry);
            out.write('x');
        }
        assertEquals('x', Files.readAllBytes(zip)[(int) FileRegion.ofZipEntry(zip, name).offset()]);
    }

    @Test
    void bytesAfterTheArchiveAreIgnored() throws IOException {
        assertEquals("the model", content(Files.write(plain(), new byte[100], StandardOpenOption.APPEND)));
    }

    @Test
    void refusalsNameTheCause() throws IOException {
        Path zip = plain();
        assertRefused(ZipException.class, "no entry \"other\"", () -> FileRegion.ofZipEntry(zip, "other"));
        assertRefused(ZipException.class, "zip -0", () -> FileRegion.ofZipEntry(zip, "note.txt"));
        assertRefused(ZipException.class, "not a zip file", () -> FileRegion.ofZipEntry(IRIS, NAME));
        Path missing = folder.resolve("missing.zip");
        assertRefused(NoSuchFileException.class, "missing.zip", () -> FileRegion.ofZipEntry(missing, NAME));
    }

    @Test
    void damageGivesARefusalOrARegionInsideTheFile() throws Exception {
        Random random = new Random(1);
        byte[][] seeds = {Files.readAllBytes(plain()), Files.readAllBytes(zip64())};
        int refused = 0;
        for (int round = 0; round < 3000; round++) {
            byte[] seed = seeds[round % 2];
            byte[] bytes = Arrays.copyOf(seed, round % 10 == 0 ? 1 + random.nextInt(seed.length) : seed.length);
            for (int change = random.nextInt(6); change >= 0; change--) {
                bytes[random.nextInt(bytes.length)] = (byte) (random.nextBoolean() ? 0xff : random.nextInt());
            }
            try {
                FileRegion region = FileRegion.ofZipEntry(Files.write(folder.resolve("damaged"), bytes), NAME);
                assertTrue(region.length() <= bytes.length - region.offset(), "round " + round);
            } catch (ZipException expected) {
                refused++;
            }
        }
        assertTrue(refused > 0 && refused < 3000);
    }
}
