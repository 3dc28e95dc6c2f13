// Assets, and the example of docs/android.md, on a JVM with fakes of Android's classes. Usage: AssetsCheckKt APK IRIS_MODEL
import android.content.ComponentCallbacks2
import android.content.res.AssetFileDescriptor
import android.content.res.AssetManager
import android.os.ParcelFileDescriptor
import ebb.Assets
import ebb.EbbException
import ebb.Engine
import ebb.FileRegion
import ebb.ModelOptions
import java.io.File
import java.io.FileNotFoundException
import java.io.IOException
import java.io.InputStream
import java.nio.file.Path
import java.nio.file.Paths
import java.util.zip.ZipException
import java.util.zip.ZipFile

class AssetsOf(private val apk: Path) : AssetManager() {
    override fun openFd(name: String): AssetFileDescriptor {
        val region = try {
            FileRegion.ofZipEntry(apk, "assets/$name")
        } catch (refusal: ZipException) {
            throw FileNotFoundException(name)
        }
        return AssetFileDescriptor(ParcelFileDescriptor(apk), region.offset(), region.length())
    }

    override fun open(name: String): InputStream = ZipFile(apk.toFile()).use { zip ->
        val entry = zip.getEntry("assets/$name") ?: throw FileNotFoundException(name)
        zip.getInputStream(entry).readBytes().inputStream()
    }
}

inline fun <reified T : Throwable> refuses(words: String, call: () -> Any) {
    val failure = runCatching(call).exceptionOrNull()
    check(failure?.javaClass == T::class.java && words in failure.message!!) { "expected \"$words\", and got $failure" }
}

fun isMapped(name: String) = name in File("/proc/self/maps").reader().use { it.readText() }

fun checkExample(assets: AssetManager) {
    val classifier = Classifier(assets)
    fun isGone() = !isMapped("libonnxruntime") && !isMapped("libebb.so") && !isMapped(".apk")
    repeat(2) {
        check(classifier.classify(floatArrayOf(7.7f, 2.6f, 6.9f, 2.3f)).get() == 2L && isMapped("libonnxruntime"))
        classifier.onTrimMemory(ComponentCallbacks2.TRIM_MEMORY_UI_HIDDEN)
        check((1..6000).any { isGone().also { Thread.sleep(10) } })
    }
}

fun checkAssets(engine: Engine, assets: AssetManager, iris: Path) {
    val byName = { Assets.load(engine, assets, "minilm.onnx") }
    val byDescriptor = { assets.openFd("minilm.onnx").use { Assets.load(engine, it) } }
    for (load in listOf(byName, byDescriptor)) {
        load().use { check(it.memory().mappedBytes() > 8 shl 20 && isMapped(".apk")) }
        check(!isMapped(".apk"))
    }
    refuses<IOException>("noCompress += \"ort\"") { Assets.load(engine, assets, "compressed.ort") }
    refuses<FileNotFoundException>("missing.onnx") { Assets.load(engine, assets, "missing.onnx") }

    val whole = AssetFileDescriptor(ParcelFileDescriptor(iris), 0, AssetFileDescriptor.UNKNOWN_LENGTH)
    whole.use { check("input" in Assets.load(engine, whole, ModelOptions()).inputs()) }
    refuses<IllegalArgumentException>("length must be") { engine.load(0, 0, 0, ModelOptions()) }
    refuses<IllegalArgumentException>("descriptor") { engine.load(-1, 0, 1, ModelOptions()) }
    refuses<EbbException>("not an open descriptor") { engine.load(1000, 0, 1, ModelOptions()) }
}

fun main(arguments: Array<String>) {
    val assets = AssetsOf(Paths.get(arguments[0]))
    checkExample(assets)
    Engine.start().use { checkAssets(it, assets, Paths.get(arguments[1])) }
}
