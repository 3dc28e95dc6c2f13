// The binding from Kotlin, through the finished jar. Usage: ClassifyKt IRIS_MODEL

import ebb.Engine
import ebb.Tensor
import java.nio.file.Paths

fun main(arguments: Array<String>) {
    val engine = Engine.start()
    val outputs = engine.use {
        val flower = Tensor.of(floatArrayOf(7.7f, 2.6f, 6.9f, 2.3f), 1, 4)
        engine.load(Paths.get(arguments[0])).use { model -> model.run(mapOf("input" to flower)) }
    }
    check(outputs.tensor("output_label").toLongArray().single() == 2L) { "wrong class" }
    check(engine.isPluginUnloaded) { "the plugin stayed loaded" }
}
